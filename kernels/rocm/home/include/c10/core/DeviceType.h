// CPU tensors are the stand-in's device memory. So whatever asks for kCUDA gets the CPU, Tensor::is_cuda() included.
#pragma once
#include_next <c10/core/DeviceType.h>

#define kCUDA kCPU
