// A call whose launches are run, each on the library's memory as it then is.
#pragma once

#include "attest/kernels/engines/host/call.hpp"

namespace attest::host {

class Execution final : public Call {
 public:
  // The outputs are in `tensors` afterwards. The library's own allocations start out as `poison`.
  Execution(std::span<const Binding> tensors, const RunOptions& options, Hints hints, uint64_t poison,
            const Launcher& launcher)
      : Call(tensors, options, std::move(hints)), poison_(poison), launcher_(launcher) {}

  const std::map<std::string, std::shared_ptr<const CodeObject>>& code() const { return code_; }
  const std::vector<Diagnostic>& diagnostics() const { return diagnostics_; }  // of the host's own accesses

 private:
  void begin(const rocm::Caller& caller) override;
  uint64_t poison(const std::string& like) const override;
  void end(const rocm::Caller& caller) override;
  void take_launch(const rocm::Caller& caller, const Launch& launch) override;
  bool take_step(const rocm::Caller& caller, const nlohmann::json& step) override;

  uint64_t poison_;
  const Launcher& launcher_;
  bool is_stopped_ = false;
  std::map<std::string, std::shared_ptr<const CodeObject>> code_;
  std::vector<Diagnostic> diagnostics_;
};

}  // namespace attest::host
