// Makes Device::is_cuda() true of the CPU. The other headers come first, so that the macro reaches none of them.
#pragma once
#include <c10/core/DeviceType.h>
#include <c10/macros/Export.h>
#include <c10/util/Exception.h>

#define CUDA CPU
#include_next <c10/core/Device.h>
#undef CUDA
