// `--oracle gpu`: the HIP reference looks at every row of a case that is too large for the CPU oracle.
//
// It picks the rows that stray furthest from its values, and the CPU oracle judges those. So there is one bound, and
// every finding is confirmed by an oracle that shares no code with the reference.
#pragma once

#include "attest/kernels/engine.hpp"

namespace attest {

// Its methods throw Unsupported if the reference does not run cleanly.
class GpuOracle {
 public:
  GpuOracle(const Engine& reference, Device& device, int threads)
      : reference_(reference), device_(device), threads_(threads) {}

  // Fills the O and Stats inputs of a backward problem from its Q, K and V.
  void derive_forward_results(const Problem& problem, TensorData& data) const;

  // Adds to `sample` the rows whose outputs in `data` look worst; backward, their whole groups of heads.
  void add_suspects(const Problem& problem, TensorData& data, Sample& sample) const;

 private:
  TensorData outputs_for(const Problem& problem, TensorData& data) const;

  const Engine& reference_;
  Device& device_;
  int threads_;
};

}  // namespace attest
