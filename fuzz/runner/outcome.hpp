// What came of running one case.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "attest/fuzz/triage/finding.hpp"
#include "attest/kernels/engine.hpp"
#include "attest/reference/feature.hpp"

namespace attest {

struct Seconds {
  double inputs = 0;
  double engine = 0;
  double oracle = 0;
  double judge = 0;

  Seconds& operator+=(const Seconds& other) {
    inputs += other.inputs;
    engine += other.engine;
    oracle += other.oracle;
    judge += other.judge;
    return *this;
  }
};

// What a run looked at, without which "no finding" means little.
struct Checked {
  std::vector<Port> outputs;  // whose bounds tell the right answer from zeros and from NaN
  std::vector<Port> vacuous;  // whose bounds do not
  bool sampled = false;       // only some rows were run and judged
  bool sanitized = false;
  int orders = 0;                                     // of waves and workgroups; on a GPU, runs
  bool all_orders = false;                            // the first run proved that no other order could differ
  std::map<std::string, std::vector<bool>> coverage;  // basic blocks, per kernel
};

struct JudgedRun;

struct Outcome {
  Verdict verdict = Verdict::Pass;
  std::vector<Finding> findings;  // one for each kind and each output, buffer or instruction; failures first
  std::string cause;              // declined: the engine's stable key
  std::string reason;             // declined, invalid or unjudged: why
  std::vector<RoutedKernel> kernels;
  Features features;
  Checked checked;
  double worst_ratio = 0;  // the largest error / bound
  Seconds seconds;
  std::map<std::string, std::shared_ptr<const CodeObject>> code;  // what was launched, by name
  std::string digest;                                             // of the outputs' bytes
  std::shared_ptr<const JudgedRun> run;                           // only if it was asked for, and the engine ran

  // It ran and did not fail, but some output's bound would have accepted nonsense.
  bool is_vacuous() const { return verdict == Verdict::Unjudged && !checked.vacuous.empty(); }
  // attest gave up before the checks were done, whatever they had found by then.
  bool is_cut_short() const { return verdict != Verdict::Declined && !reason.empty() && checked.vacuous.empty(); }
  bool has_run() const { return checked.orders > 0 || verdict == Verdict::Fail; }
};

bool uses_kernel(std::span<const RoutedKernel> kernels, std::string_view name);

// Marks the blocks of `added` in `total`, and says whether any was new.
bool add_coverage(std::vector<bool>& total, const std::vector<bool>& added);

constexpr bool is_judged(Verdict verdict) {
  return verdict == Verdict::Pass || verdict == Verdict::Fail || verdict == Verdict::Hazard;
}

// Cases by verdict.
struct Counts {
  std::array<int64_t, 6> by_verdict{};
  int64_t vacuous = 0;  // a campaign counts these apart from the unjudged

  int64_t& operator[](Verdict verdict) { return by_verdict[static_cast<size_t>(verdict)]; }
  int64_t operator[](Verdict verdict) const { return by_verdict[static_cast<size_t>(verdict)]; }
  int64_t judged() const { return (*this)[Verdict::Pass] + (*this)[Verdict::Fail] + (*this)[Verdict::Hazard]; }
  Counts& operator+=(const Counts& other) {
    for (size_t index = 0; index < by_verdict.size(); ++index) by_verdict[index] += other.by_verdict[index];
    vacuous += other.vacuous;
    return *this;
  }
  bool operator==(const Counts&) const = default;
};

inline constexpr std::array kVerdicts{Verdict::Pass,     Verdict::Fail,    Verdict::Hazard,
                                      Verdict::Declined, Verdict::Invalid, Verdict::Unjudged};

}  // namespace attest
