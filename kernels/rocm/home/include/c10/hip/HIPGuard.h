// With one device, a guard has nothing to switch.
#pragma once
#include <c10/hip/HIPStream.h>

#include <optional>

namespace c10::hip {

struct HIPGuard {
  HIPGuard() = default;
  explicit HIPGuard(std::optional<Device>) {}
  explicit HIPGuard(std::optional<DeviceIndex>) {}
  // A destructor of its own keeps compilers from calling a guard unused.
  ~HIPGuard() {}
};
using OptionalHIPGuard = HIPGuard;
using HIPGuardMasqueradingAsCUDA = HIPGuard;
using OptionalHIPGuardMasqueradingAsCUDA = HIPGuard;
using CUDAGuard = HIPGuard;
using OptionalCUDAGuard = HIPGuard;

}  // namespace c10::hip
