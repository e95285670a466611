// A case's first run with all its tensors, for those who want to look further than the verdict.
#pragma once

#include "attest/kernels/engine.hpp"
#include "attest/oracles/compare.hpp"

namespace attest {

struct JudgedRun {
  Problem problem;
  Numerics numerics;
  Sample rows;        // that the engine was asked to run
  TensorData before;  // as the engine got them
  TensorData after;
  std::vector<Diagnostic> diagnostics;
  Expected expected;                 // may lack outputs if the run stopped
  std::vector<Mismatch> mismatches;  // none if it stopped
};

}  // namespace attest
