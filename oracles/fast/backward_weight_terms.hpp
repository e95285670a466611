// What the gradients' error terms need to know about a block of P and dS.
#pragma once

#include "attest/oracles/fast/gradient_terms.hpp"

namespace attest::fast {

// The error of a dot product with a row of dO, in unit roundoffs. The floor stands for flushed subnormals.
inline double dot_error(const Problem& problem, double size) {
  return (problem.v_dim + kRoundingSteps) * (size + 0x1p-102);
}

// One row, over the keys that its band leaves visible.
struct WeightRow {
  int64_t in_block;
  int64_t first_column;
  std::span<const double> p;
  std::span<const double> dp;
  std::span<const double> mask;
  std::span<const double> tanh;  // empty without a softcap
  double e;
  double dp_size;  // a bound on the sums of magnitudes inside dP and E
  ScoreError error;
};

struct ScoreGradient {
  double value;
  WeightSummary summary;
};

class BackwardWeightTerms {
 public:
  // Fills the magnitudes and squares of `p` for P * M * r, and those of `ds` for G.
  BackwardWeightTerms(const Inputs& inputs, Planes& p, Planes& ds);

  ScoreGradient score_gradient(const WeightRow& row, size_t at) const;

  // Summaries and tallies are per key of the head.
  void begin_block(double ds_unit, int64_t first_key);
  void add_row(const WeightRow& row, std::span<WeightSummary> of_dk, std::span<WeightSummary> of_dv);
  void end_block(std::span<RepeatTally> of_dk, std::span<RepeatTally> of_dv);

  const WeightSummary& dq_summary(int64_t row_in_block) const { return dq_summaries_[row_in_block]; }

 private:
  double lost_p(double p) const;

  const Problem& problem_;
  double r_;
  int bin_shift_;
  SubnormalRange p_range_;
  SubnormalRange ds_range_;
  Planes& p_;
  Planes& ds_;

  double ds_unit_ = 1;
  int64_t first_key_ = 0;
  Matrix<float> undropped_;  // the magnitudes of P itself
  std::vector<double> g_;
  std::vector<WeightSummary> dq_summaries_;
};

}  // namespace attest::fast
