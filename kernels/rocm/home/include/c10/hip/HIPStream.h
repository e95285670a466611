// The stand-in has one device and finishes each launch before it returns, so every stream is the null stream.
#pragma once
#include <c10/core/Device.h>
#include <c10/hip/HIPException.h>
#include <hip/hip_runtime_api.h>

namespace c10::hip {

struct HIPStream {
  hipStream_t stream() const { return nullptr; }
  operator hipStream_t() const { return nullptr; }
  DeviceIndex device_index() const { return 0; }
  void synchronize() const { C10_HIP_CHECK(hipStreamSynchronize(nullptr)); }
};
using HIPStreamMasqueradingAsCUDA = HIPStream;
using CUDAStream = HIPStream;

inline HIPStream getCurrentHIPStream(DeviceIndex = -1) { return {}; }
inline HIPStream getCurrentHIPStreamMasqueradingAsCUDA(DeviceIndex = -1) { return {}; }
inline HIPStream getCurrentCUDAStream(DeviceIndex = -1) { return {}; }
inline HIPStream getDefaultHIPStream(DeviceIndex = -1) { return {}; }
inline DeviceIndex current_device() { return 0; }
inline DeviceIndex device_count() { return 1; }

}  // namespace c10::hip

// PyTorch's hipify has renamed these namespaces in some releases and not in others.
namespace c10::cuda {
using namespace c10::hip;
}
namespace at::hip {
using namespace c10::hip;
}
namespace at::cuda {
using namespace c10::hip;
}
