// The devices "hip" and "cuda". Guard zones and poison stand in for the executor's checks. See docs/gpu.md.
#pragma once

#include <functional>
#include <map>
#include <optional>

#include "attest/kernels/device.hpp"
#include "attest/kernels/gpu/session.hpp"

namespace attest::gpu {

using Addresses = std::map<BufferId, Address>;

// Launches whose faults are charged to one kernel. `start` may return before they have finished.
struct Step {
  std::string kernel;
  std::function<void(const Addresses&)> start;
};

// Of the last run.
struct Usage {
  double kernel_seconds = 0;
  uint64_t bytes = 0;
};

class GpuDevice : public Device {
 public:
  // `runtime` is "hip" or "cuda". Throws Unsupported if there is no such GPU.
  explicit GpuDevice(const std::string& runtime);

  std::string name() const override { return runtime_; }
  const std::string& arch() const { return arch_; }
  const Usage& usage() const { return usage_; }

  RunReport run(std::span<const Binding> bindings, std::span<const Launch> launches,
                const RunOptions& options) override;

  // For a library that makes its own launches in the session.
  RunReport run_steps(std::span<const Binding> bindings, std::span<const Step> steps, const Placement& placement);

 private:
  void start(const Launch& launch, const Addresses& addresses);
  void attempt(std::span<const Binding> bindings, std::span<const Step> steps, const Placement& placement,
               RunReport& report);

  std::string runtime_;
  Session& session_;
  std::string arch_;
  std::optional<CodeObject> scanner_;
  Usage usage_;
};

// The architecture of this machine's first GPU of a runtime, if it has one. Quick where it has none.
std::optional<std::string> installed_gpu(const std::string& runtime);

}  // namespace attest::gpu
