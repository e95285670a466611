#include "attest/fuzz/runner/target.hpp"

#include "attest/kernels/gpu/gpu_device.hpp"

namespace attest {

Target choose_target(const std::string& engine, std::string arch, std::string device) {
  const auto consider = [&](const std::string& runtime) {
    if (!device.empty()) return;
    const auto found = gpu::installed_gpu(runtime);
    const bool is_known = found == "gfx942" || found == "gfx950" || found == "sm_90";
    if (is_known && (arch.empty() || arch == *found)) device = runtime;
  };
  if (device.empty() && (engine.starts_with("cudnn") || arch == "sm_90")) device = "cuda";
  if (!engine.starts_with("exec:")) consider("hip");
  if (engine == "reference") consider("cuda");

  Target target{.engine = engine};
  if (!device.empty()) target.device = device;
  if (arch.empty() && (device == "hip" || device == "cuda")) arch = gpu::GpuDevice(device).arch();
  if (!arch.empty()) target.arch = arch;
  return target;
}

}  // namespace attest
