// What the gradients' error terms need to know about a block of P and dS.
#pragma once

#include "attest/oracles/fast/gradient_terms.hpp"

namespace attest::fast {

// The error of a dot product with a row of dO, in unit roundoffs. The floor stands for flushed subnormals.
inline double dot_error(int64_t v_dim, double size) { return (v_dim + kRoundingSteps) * (size + 0x1p-102); }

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

// dS for one pair of query and key, and what it adds to a summary.
class ScoreGradients {
 public:
  explicit ScoreGradients(const Inputs& inputs);

  ScoreGradient of(const WeightRow& row, size_t at) const {
    const double p = row.p[at];
    const double difference = row.mask[at] * row.dp[at] - row.e;
    const double ds = r_ * p * difference;
    const double size =
        std::abs(r_) * std::max<double>(p, kMagnitudeFloor) * std::max(1.0, std::abs(row.mask[at])) * row.dp_size;
    return {ds,
            {.count = 1,
             .error = row.error,
             .subnormal_loss = lost_p(p) * std::abs(difference) + lost_ds(ds),
             .cancellation = dot_error(v_dim_, size)}};
  }
  double lost_p(double p) const { return loss_if_subnormal(p, p_range_) * std::max(1.0, std::abs(r_)); }
  double lost_ds(double ds) const { return loss_if_subnormal(ds, ds_range_); }
  double r() const { return r_; }

 private:
  static double loss_if_subnormal(double value, SubnormalRange range) {
    return std::abs(value) < range.normal ? std::min(std::abs(value), range.step) : 0;
  }

  int64_t v_dim_;
  double r_;
  SubnormalRange p_range_;
  SubnormalRange ds_range_;
};

class BackwardWeightTerms {
 public:
  // Fills the magnitudes and squares of `p` for P * M * r, and those of `ds` for G.
  BackwardWeightTerms(const Inputs& inputs, Planes& p, Planes& ds);

  const ScoreGradients& gradients() const { return gradients_; }

  void begin_head(int64_t keys, double ds_unit);
  void begin_block(int64_t first_key);
  // Once for each row of the block. One that counts for nothing has no keys.
  void add_row(const WeightRow& row);
  // The tallies are per key of the head.
  void end_block(std::span<RepeatTally> of_dk, std::span<RepeatTally> of_dv);

  const WeightSummary& dq_summary(int64_t row_in_block) const { return dq_summaries_[row_in_block]; }
  std::vector<WeightSummary> key_summaries(Port gradient) const;  // of dK or dV

 private:
  // Rows of `of_keys_`, which holds the summaries of dK and dV field by field.
  enum KeyField { kCount, kScore, kQuery, kLostP, kLostDs, kCancellation, kKeyFields };
  // Rows of `of_row_`.
  enum RowField { kG, kIsWeighted, kRowLostDs, kRowCancellation, kRowFields };

  template <bool Softcap>
  void summarise(const WeightRow& row);
  void measure_row(const WeightRow& row);

  const Problem& problem_;
  ScoreGradients gradients_;
  Binner binner_;
  Planes& p_;
  Planes& ds_;

  double ds_unit_ = 1;
  Matrix<double> of_keys_;
  int64_t first_key_ = 0;
  Matrix<Bin> p_bins_;  // of P itself, before dropout
  Matrix<Bin> ds_bins_;
  std::vector<WeightSummary> dq_summaries_;
  Matrix<double> of_row_;
};

}  // namespace attest::fast
