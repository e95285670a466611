#include "attest/fuzz/runner/target.hpp"

#include "attest/kernels/gpu/gpu_device.hpp"

namespace attest {

Target choose_target(const std::string& engine, std::string arch, std::string device, bool exact_mfma) {
  // Campaigns provoke wild writes on purpose, so an AMD GPU, which others may share, is never the default.
  if (device.empty() && (engine.starts_with("cudnn") || arch == "sm_90")) device = "cuda";
  if (device.empty() && arch.empty() && engine == "reference" && gpu::installed_gpu("cuda") == "sm_90") device = "cuda";

  Target target{.engine = engine, .exact_mfma = exact_mfma};
  if (!device.empty()) target.device = device;
  check_device_settings(target.device, arch.empty() ? target.arch : arch, {.exact_mfma = exact_mfma});
  if (arch.empty() && (device == "hip" || device == "cuda")) arch = gpu::GpuDevice(device).arch();
  if (!arch.empty()) target.arch = arch;
  return target;
}

std::optional<bool> mfma_named(std::string_view name) {
  if (name != mfma_name(true) && name != mfma_name(false)) return std::nullopt;
  return name == mfma_name(true);
}

}  // namespace attest
