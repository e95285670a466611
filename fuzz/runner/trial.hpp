// Runs a routed problem, and judges all that the run shows.
#pragma once

#include "attest/fuzz/runner/runner.hpp"

namespace attest {

struct Rig {
  const Engine& engine;
  Device& device;
  int threads;
  const Engine* gpu_oracle;  // may be null
};

// Of a plain run on one thread.
RunOptions run_options(const Problem& problem, Schedule schedule = Schedule::Fair);

// Adds the findings, and what was checked, to `outcome`. Throws Unsupported or EngineFailure.
void run_trial(const Rig& rig, const Problem& problem, const Route& route, const Scrutiny& scrutiny,
               const StoredData* stored, Outcome& outcome);

}  // namespace attest
