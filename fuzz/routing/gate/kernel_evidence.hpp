// Fuzzes a changed kernel on both sides, aiming at the instructions that changed, until there is evidence enough.
#pragma once

#include <set>

#include "attest/fuzz/routing/gate/sides.hpp"

namespace attest::routing {

struct Evidence {
  int64_t cases = 0;  // that ran changed code, and would have shown head to be worse
  int64_t needed = 0;
  int64_t differing_cases = 0;  // of those that base ran too, with outputs that differ in any bit
  int64_t changed_blocks = 0;
  int64_t executed_blocks = 0;  // of those, in such cases
  int64_t needed_blocks = 0;
  std::string shortfall;  // what more it takes; empty if nothing
};

struct KernelVerdict {
  Witness witness;  // the most serious
  Evidence evidence;
};

struct EvidenceGoal {
  int64_t cases = 0;
  std::optional<double> seconds;
  int threads = 1;
};

// `kernels` is one kernel with a profile, or all those that have none.
KernelVerdict fuzz_kernels(Sides& sides, const std::set<std::string>& kernels, const EvidenceGoal& goal);

bool declares(const Engine& engine, const std::string& kernel);

}  // namespace attest::routing
