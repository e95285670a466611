#pragma once
#include <c10/util/Exception.h>
#include <hip/hip_runtime_api.h>

#define C10_HIP_CHECK(call)                                                                      \
  do {                                                                                           \
    const hipError_t c10_hip_status = (call);                                                    \
    TORCH_CHECK(c10_hip_status == hipSuccess, "HIP error: ", hipGetErrorString(c10_hip_status)); \
  } while (false)
#define C10_HIP_KERNEL_LAUNCH_CHECK() C10_HIP_CHECK(hipGetLastError())
#define C10_CUDA_CHECK C10_HIP_CHECK
#define C10_CUDA_KERNEL_LAUNCH_CHECK C10_HIP_KERNEL_LAUNCH_CHECK
