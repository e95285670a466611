// The little of HIP's binary interface that attest calls, so that a build needs no ROCm. It is the same in ROCm 5, 6
// and 7, and a test holds it against HIP's own header.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace attest::gpu::hip {

enum class Error : int {
  Success = 0,
  OutOfMemory = 2,
  IllegalAddress = 700,
  LaunchTimeOut = 702,
  LaunchFailure = 719,
  NotSupported = 801
};

enum class Copy : int { ToDevice = 1, ToHost = 2, OnDevice = 3 };

enum class LaunchWord : uintptr_t { Buffer = 1, BufferSize = 2, End = 3 };

// In the first of its layouts, which the call without a suffix keeps.
struct alignas(8) DeviceProperties {
  std::array<char, 396> before;
  std::array<char, 256> arch_name;
  std::array<char, 140> after;
};

// NOLINTBEGIN(readability-identifier-naming): these are the names of the symbols
Error hipGetDeviceCount(int* count);
Error hipSetDevice(int device);
Error hipGetDeviceProperties(DeviceProperties* properties, int device);
Error hipMalloc(void** memory, size_t bytes);
Error hipFree(void* memory);
Error hipMemcpy(void* target, const void* source, size_t bytes, Copy kind);
Error hipModuleLoadData(void** module, const void* image);
Error hipModuleGetFunction(void** function, void* module, const char* symbol);
Error hipModuleLaunchKernel(void* function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                            unsigned block_y, unsigned block_z, unsigned lds_bytes, void* stream, void** parameters,
                            void** extra);
Error hipDeviceSynchronize();
const char* hipGetErrorString(Error error);
// NOLINTEND(readability-identifier-naming)

}  // namespace attest::gpu::hip
