#include <cuda.h>
#include <fmt/format.h>

#include "attest/kernels/gpu/shared_library.hpp"

#define CUDA_CALL(name, ...) check(#name, ATTEST_FUNCTION_IN(library_, name)(__VA_ARGS__))

namespace attest::gpu {
namespace {

using Cause = DriverError::Cause;

Cause cause_of(std::string_view call, CUresult error) {
  if (error == CUDA_ERROR_OUT_OF_MEMORY) return Cause::OutOfMemory;
  if (error == CUDA_ERROR_ILLEGAL_ADDRESS) return Cause::BadAddress;
  if (error == CUDA_ERROR_LAUNCH_TIMEOUT) return Cause::Hang;
  const bool is_exception = error >= CUDA_ERROR_ASSERT && error <= CUDA_ERROR_LAUNCH_FAILED;
  if (is_exception || call == "cuStreamSynchronize") return Cause::Crash;
  return call == "cuLaunchKernel" ? Cause::RefusedLaunch : Cause::Unavailable;
}

// It uses the primary context, as the CUDA runtime and cuDNN do.
class CudaDriver : public Driver {
 public:
  CudaDriver() {
    CUDA_CALL(cuInit, 0);
    CUDA_CALL(cuDeviceGet, &device_, 0);
    CUcontext context = nullptr;
    CUDA_CALL(cuDevicePrimaryCtxRetain, &context, device_);
    CUDA_CALL(cuCtxSetCurrent, context);
  }

  // Later GPUs compile the PTX for sm_90 too.
  std::string arch() override {
    int major = 0;
    int minor = 0;
    CUDA_CALL(cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device_);
    CUDA_CALL(cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device_);
    return major >= 9 ? "sm_90" : fmt::format("sm_{}{}", major, minor);
  }

  Address allocate(uint64_t bytes) override {
    CUdeviceptr memory = 0;
    CUDA_CALL(cuMemAlloc, &memory, bytes);
    return memory;
  }

  void release(Address address) override { CUDA_CALL(cuMemFree, address); }

  void upload(Address target, std::span<const char> bytes) override {
    CUDA_CALL(cuMemcpyHtoD, target, bytes.data(), bytes.size());
  }

  void download(std::span<char> bytes, Address source) override {
    CUDA_CALL(cuMemcpyDtoH, bytes.data(), source, bytes.size());
  }

  void copy(Address target, Address source, uint64_t bytes) override { CUDA_CALL(cuMemcpyDtoD, target, source, bytes); }

  void* load_module(const std::string& image) override {
    CUmodule module = nullptr;
    CUDA_CALL(cuModuleLoadData, &module, image.c_str());
    return module;
  }

  void* find_function(void* module, const std::string& symbol) override {
    CUfunction function = nullptr;
    CUDA_CALL(cuModuleGetFunction, &function, static_cast<CUmodule>(module), symbol.c_str());
    return function;
  }

  void launch(void* function, const LaunchShape& shape, std::span<char> arguments) override {
    size_t size = arguments.size();
    void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, arguments.data(), CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                     CU_LAUNCH_PARAM_END};
    const auto& [grid, block, lds_bytes] = shape;
    auto* const kernel = static_cast<CUfunction>(function);
    CUDA_CALL(cuFuncSetAttribute, kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, lds_bytes);
    CUDA_CALL(cuLaunchKernel, kernel, grid[0], grid[1], grid[2], block[0], block[1], block[2], lds_bytes, nullptr,
              nullptr, extra);
  }

  void wait() override { CUDA_CALL(cuStreamSynchronize, nullptr); }

 private:
  void check(std::string_view call, CUresult error) const {
    if (error == CUDA_SUCCESS) return;
    const char* text = nullptr;
    ATTEST_FUNCTION_IN(library_, cuGetErrorString)(error, &text);
    throw DriverError(cause_of(call, error), fmt::format("{}: {}", call, text != nullptr ? text : "unknown error"));
  }

  SharedLibrary library_{"ATTEST_CUDA_LIBRARY", {"libcuda.so.1"}};
  CUdevice device_ = 0;
};

}  // namespace

std::unique_ptr<Driver> open_cuda_driver() { return std::make_unique<CudaDriver>(); }

}  // namespace attest::gpu
