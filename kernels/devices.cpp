#include <algorithm>
#include <cstdlib>

#include "attest/kernels/architecture.hpp"
#include "attest/kernels/device.hpp"
#include "attest/kernels/gpu/gpu_device.hpp"
#include "attest/reference/support/error.hpp"

#ifdef ATTEST_HAS_EXECUTOR
#include "attest/kernels/executor/executor.hpp"
#endif

namespace attest {
namespace {

std::unique_ptr<Device> open_cpu(const std::string& arch, [[maybe_unused]] const DeviceSettings& settings) {
  const Architecture* found = find_architecture(arch);
  if (found == nullptr) {
    throw InputError("unknown architecture '" + arch + "': the device cpu runs " + architecture_names());
  }
#ifdef ATTEST_HAS_EXECUTOR
  // The oracle reads the same variable, and refuses a name or a level that is wrong.
  const char* const given = std::getenv("ATTEST_SIMD");
  const std::string_view simd = given != nullptr ? given : "";
  using enum executor::HostLevel;
  const auto level = std::min(executor::best_host_level(), simd == "off" ? Baseline : (simd == "avx2" ? Avx2 : Avx512));
  return executor::open_executor({.arch = found->id, .level = level, .exact_mfma = settings.exact_mfma});
#else
  throw Unsupported("the device cpu needs LLVM 22, which this build lacks");
#endif
}

std::unique_ptr<Device> open_gpu(const std::string& runtime, const std::string& arch) {
  auto device = std::make_unique<gpu::GpuDevice>(runtime);
  if (device->arch() != arch)
    throw Unsupported("the device " + runtime + " is a " + device->arch() + ", not a " + arch);
  return device;
}

}  // namespace

RunReport Device::run_host_code(std::span<const Binding> /*bindings*/, const HostCode& /*host_code*/,
                                const RunOptions& /*options*/) {
  throw Unsupported("a library's own host code runs only on the device cpu; on a GPU, run the finding's repro.py");
}

void check_device_settings(const std::string& name, const std::string& arch, const DeviceSettings& settings) {
  if (!settings.exact_mfma) return;
  if (name != "cpu") throw InputError("--mfma exact: only the device cpu has this mode, not '" + name + "'");
  const Architecture* found = find_architecture(arch);
  if (found == nullptr || !found->has_exact_mfma) {
    throw InputError("--mfma exact: attest has no exact model of the MFMA arithmetic of '" + arch + "'");
  }
}

std::unique_ptr<Device> open_device(const std::string& name, const std::string& arch, const DeviceSettings& settings) {
  check_device_settings(name, arch, settings);
  if (name == "cpu") return open_cpu(arch, settings);
  if (name == "hip" || name == "cuda") return open_gpu(name, arch);
  throw InputError("unknown device '" + name + "': the devices are cpu, hip and cuda");
}

}  // namespace attest
