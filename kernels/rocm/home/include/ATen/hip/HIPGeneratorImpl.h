// The device's generator is the CPU's, so torch.manual_seed() and a torch.Generator both reach dropout kernels.
#pragma once
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/core/Generator.h>

#include <cstdint>

namespace at {

// Kernels read these members by name.
struct PhiloxCudaState {
  union Payload {
    uint64_t val;
    int64_t* ptr;
  };
  Payload seed_{};
  Payload offset_{};
  uint64_t offset_intragraph_ = 0;
  bool captured_ = false;
};

// It adds no data, because PyTorch casts a CPU generator to it.
struct CUDAGeneratorImpl : CPUGeneratorImpl {
  // The CPU's generator has no counter to advance, so each call draws a fresh offset: a multiple of 4, as on a GPU.
  PhiloxCudaState philox_cuda_state(uint64_t) { return {{current_seed()}, {uint64_t{random()} * 4}}; }
};

namespace cuda::detail {
inline const Generator& getDefaultCUDAGenerator(DeviceIndex = -1) { return at::detail::getDefaultCPUGenerator(); }
}  // namespace cuda::detail

}  // namespace at
