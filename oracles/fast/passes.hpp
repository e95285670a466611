// The two directions of the fast oracle, and what they share.
#pragma once

#include "attest/oracles/fast/scores.hpp"

namespace attest::fast {

// `expected` arrives blank. Forward also serves a backward problem whose `expected` holds O and Stats.
void run_forward(const Inputs& inputs, Expected& expected);
void run_backward(const Inputs& inputs, Expected& expected);

ExpectedTensor* find_output(Expected& expected, Port port);  // null if there is none

// An output that the graph may not have asked for.
class Output {
 public:
  Output(Expected& expected, Port port) : tensor_(find_output(expected, port)) {
    if (tensor_ != nullptr) finder_.emplace(*tensor_);
  }
  explicit operator bool() const { return tensor_ != nullptr; }
  ExpectedTensor* operator->() const { return tensor_; }
  int64_t position_of(Head head, int64_t row) const { return finder_->position_of(head.batch, head.index, row); }

 private:
  ExpectedTensor* tensor_;
  std::optional<RowFinder> finder_;
};

// Makes room for the per-row terms and for those per element that are listed.
void allocate_terms(ExpectedTensor& tensor, std::initializer_list<std::vector<float> ErrorTerms::*> per_element);
void store_row_terms(ErrorTerms& terms, int64_t position, double count, const ScoreError& error);

// Rule 31: the mask at the visible positions of a row of rng_dump, which is NaN elsewhere.
void store_rng_dump(const ScoreRow& row, std::span<const double> mask, std::span<double> dump);

// The range for which ErrorTerms::underflow is worked out, when weights are rounded after scaling by `factor`.
SubnormalRange weight_subnormals(DataType input, double factor = 1);

}  // namespace attest::fast
