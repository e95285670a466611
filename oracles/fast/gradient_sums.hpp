// Where the backward pass adds up its results.
#pragma once

#include "attest/oracles/fast/gradient_terms.hpp"

namespace attest::fast {

// dK or dV: the sum over the rows of each query head, then over the heads of a group.
class KeyGradient {
 public:
  KeyGradient(Output output, bool error_terms) : output_(std::move(output)), error_terms_(error_terms) {}

  // The query heads of one `head` of this gradient must come one after another.
  void begin_query_head(Head head, int64_t keys, bool is_alone);  // alone: no other query head shares `head`
  Planes& sums() { return sums_; }
  // Only with error terms. A tally lasts as long as its group.
  std::span<RepeatTally> tallies() { return tallies_; }
  void end_query_head(const Operand& operand, double unit, std::span<const WeightSummary> summaries, bool specified);
  void end_group();

 private:
  Output output_;
  bool error_terms_;
  Head head_;
  int64_t keys_ = 0;
  bool is_alone_ = false;
  Planes sums_;
  std::vector<RepeatTally> tallies_;
  GradientTerms terms_;
};

// dBias or dSink: single summands, added along the axes that broadcast. Threads must not share an element.
class BroadcastGradient {
 public:
  BroadcastGradient(const Problem& problem, Expected& expected, Port port, bool error_terms);

  explicit operator bool() const { return tensor_ != nullptr; }
  bool sums_over(size_t axis) const { return tensor_ != nullptr && shape_[axis] == 1; }
  void add(Index4 at, double value, const WeightSummary& weight = {});
  void finish();

 private:
  ExpectedTensor* tensor_;
  bool error_terms_;
  Index4 shape_{};
  GradientTerms terms_;
};

}  // namespace attest::fast
