#include <fmt/format.h>

#include "attest/kernels/gpu/hip_api.hpp"
#include "attest/kernels/gpu/shared_library.hpp"

#define HIP_CALL(name, ...) check(#name, ATTEST_FUNCTION_IN(library_, name)(__VA_ARGS__))

namespace attest::gpu {
namespace {

using namespace hip;
using Cause = DriverError::Cause;

Cause cause_of(std::string_view call, Error error) {
  if (error == Error::OutOfMemory) return Cause::OutOfMemory;
  if (error == Error::IllegalAddress) return Cause::BadAddress;
  if (error == Error::LaunchTimeOut) return Cause::Hang;
  if (error == Error::NotSupported) return Cause::Unavailable;
  if (error == Error::LaunchFailure || call == "hipDeviceSynchronize") return Cause::Crash;
  return call == "hipModuleLaunchKernel" ? Cause::RefusedLaunch : Cause::Unavailable;
}

// NOLINTNEXTLINE(performance-no-int-to-ptr): a device address is never dereferenced here
void* pointer(Address address) { return reinterpret_cast<void*>(address); }
void* word(LaunchWord meaning) { return pointer(static_cast<Address>(meaning)); }

// What the user has chosen comes before what happens to be installed. A bare name is looked for on $LD_LIBRARY_PATH.
std::vector<std::string> library_names() {
  std::vector<std::string> names{"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so",
                                 "/opt/rocm/lib/libamdhip64.so", "libamdhip64.so.5"};
  const char* rocm = std::getenv("ROCM_PATH");
  if (rocm != nullptr && *rocm != '\0') names.insert(names.begin(), std::string(rocm) + "/lib/libamdhip64.so");
  return names;
}

class HipDriver : public Driver {
 public:
  HipDriver() {
    int count = 0;
    HIP_CALL(hipGetDeviceCount, &count);
    HIP_CALL(hipSetDevice, 0);
  }

  std::string arch() override {
    DeviceProperties properties{};
    HIP_CALL(hipGetDeviceProperties, &properties, 0);
    const std::string name = properties.arch_name.data();  // such as gfx942:sramecc+:xnack-
    return name.substr(0, name.find(':'));
  }

  Address allocate(uint64_t bytes) override {
    void* memory = nullptr;
    HIP_CALL(hipMalloc, &memory, bytes);
    return reinterpret_cast<Address>(memory);
  }

  void release(Address address) override { HIP_CALL(hipFree, pointer(address)); }

  void upload(Address target, std::span<const char> bytes) override {
    HIP_CALL(hipMemcpy, pointer(target), bytes.data(), bytes.size(), Copy::ToDevice);
  }

  void download(std::span<char> bytes, Address source) override {
    HIP_CALL(hipMemcpy, bytes.data(), pointer(source), bytes.size(), Copy::ToHost);
  }

  void copy(Address target, Address source, uint64_t bytes) override {
    HIP_CALL(hipMemcpy, pointer(target), pointer(source), bytes, Copy::OnDevice);
  }

  void* load_module(const std::string& image) override {
    void* module = nullptr;
    HIP_CALL(hipModuleLoadData, &module, image.data());
    return module;
  }

  void* find_function(void* module, const std::string& symbol) override {
    void* function = nullptr;
    HIP_CALL(hipModuleGetFunction, &function, module, symbol.c_str());
    return function;
  }

  void launch(void* function, const LaunchShape& shape, std::span<char> arguments) override {
    size_t size = arguments.size();
    void* extra[] = {word(LaunchWord::Buffer), arguments.data(), word(LaunchWord::BufferSize), &size,
                     word(LaunchWord::End)};
    const auto& [grid, block, lds_bytes] = shape;
    HIP_CALL(hipModuleLaunchKernel, function, grid[0], grid[1], grid[2], block[0], block[1], block[2], lds_bytes,
             nullptr, nullptr, extra);
  }

  void wait() override { HIP_CALL(hipDeviceSynchronize); }

 private:
  void check(std::string_view call, Error error) const {
    if (error == Error::Success) return;
    throw DriverError(cause_of(call, error),
                      fmt::format("{}: {}", call, ATTEST_FUNCTION_IN(library_, hipGetErrorString)(error)));
  }

  SharedLibrary library_{"ATTEST_HIP_LIBRARY", library_names()};
};

}  // namespace

std::unique_ptr<Driver> open_hip_driver() { return std::make_unique<HipDriver>(); }

}  // namespace attest::gpu
