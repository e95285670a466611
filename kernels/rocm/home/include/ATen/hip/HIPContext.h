#pragma once
#include <ATen/Context.h>
#include <c10/hip/HIPGuard.h>
#include <hip/hip_runtime.h>

namespace c10::hip {

inline hipDeviceProp_t* getCurrentDeviceProperties() {
  static hipDeviceProp_t properties = [] {
    hipDeviceProp_t read{};
    C10_HIP_CHECK(hipGetDeviceProperties(&read, 0));
    return read;
  }();
  return &properties;
}
inline hipDeviceProp_t* getDeviceProperties(DeviceIndex) { return getCurrentDeviceProperties(); }
inline int warp_size() { return getCurrentDeviceProperties()->warpSize; }

}  // namespace c10::hip
