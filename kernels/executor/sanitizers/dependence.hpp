// Finds outputs that depend on undefined data, by running the launches again with other values in their place.
// Unlike taint tracking this needs no rule for any instruction, and what it reports has been seen to happen.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "attest/kernels/device.hpp"
#include "attest/kernels/executor/sanitizers/probe.hpp"

namespace attest::executor {

// What the sanitizers have learnt of a run.
struct RunFacts {
  bool has_float_sums = false;
  bool uses_no_garbage = true;  // in registers, LDS or private memory
  bool is_order_free = true;    // no wave touched what another changed, unless a barrier lay between
};

class DependenceCheck {
 public:
  using Rerun = std::function<RunReport(std::span<const Binding>, const Probe&)>;

  // Before the run: it copies the writable buffers.
  DependenceCheck(std::span<const Binding> bindings, Rerun rerun);

  // Undoes a run.
  void restore_buffers() const;

  // After a run that finished. Adds to its diagnostics, and raises those hazards that prove to matter.
  void judge(std::vector<Diagnostic>& diagnostics, const RunFacts& facts) const;

 private:
  struct Outcome {
    std::optional<Probe::Byte> first_change;  // in an output, against the real run
    RunReport report;
    std::vector<SparseBuffer> buffers;  // the writable ones
  };

  uint32_t cells() const { return Probe::kFirstBinding + bindings_.size(); }
  Outcome run(const Probe& probe) const;
  void judge_early_reads(std::vector<Diagnostic>& diagnostics) const;
  void judge_memory_races(std::vector<Diagnostic>& diagnostics, bool has_float_sums) const;
  Diagnostic trace_garbage(Probe::Byte changed) const;
  std::string name_of_cell(uint32_t cell) const;

  std::span<const Binding> bindings_;
  std::vector<SparseBuffer> initial_;  // empty for inputs
  Rerun rerun_;
};

}  // namespace attest::executor
