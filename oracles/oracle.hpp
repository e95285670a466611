// The right answer, and how far from it a correct kernel may be.
#pragma once

#include <map>
#include <vector>

#include "attest/reference/problem.hpp"
#include "attest/reference/tensor_data.hpp"

namespace attest {

// One output's values in fp64, with error terms that hold for any engine.
struct ExpectedTensor {
  std::vector<double> values;
};

struct Expected {
  Sample sample;
  std::map<Port, ExpectedTensor> outputs;
};

struct OracleOptions {
  int threads = 1;
  Sample sample;
  bool error_terms = true;
};

Expected fast_oracle(const Problem& problem, const TensorData& data, const OracleOptions& options = {});
Expected exact_oracle(const Problem& problem, const TensorData& data, const OracleOptions& options = {});

// Fills the O and Stats inputs of a backward problem from its Q, K and V.
void derive_forward_results(const Problem& problem, TensorData& data, const OracleOptions& options = {});

}  // namespace attest
