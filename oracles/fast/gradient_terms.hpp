// The error terms of a gradient, gathered over the query heads that add to it.
#pragma once

#include "attest/oracles/fast/passes.hpp"
#include "attest/oracles/fast/weighted_sum.hpp"

namespace attest::fast {

// About the weights that one row of a gradient sums over; the operand's columns scale the last two.
struct WeightSummary {
  double count = 0;
  ScoreError error;
  double subnormal_loss = 0;
  double cancellation = 0;

  void add(const WeightSummary& other) {
    count += other.count;
    error = {std::max(error.score, other.error.score), std::max(error.query, other.error.query)};
    subnormal_loss += other.subnormal_loss;
    cancellation += other.cancellation;
  }
};

class GradientTerms {
 public:
  void reset(int64_t rows, int64_t columns);

  // A row of a product whose weights were measured in `unit`, and which is then multiplied by `factor`.
  struct ProductRow {
    const Planes& sums;
    int64_t row;
    const Operand& operand;
    double unit;
    double factor;
  };
  // `partials` are the sums that a kernel may round on their own, or the total of their sizes.
  void add_product(int64_t row, const ProductRow& product, const WeightSummary& weights,
                   std::span<const double> partials);
  // One summand of dBias or dSink.
  void add_element(int64_t row, int64_t column, double value, const WeightSummary& weight);

  // Into the arrays that `terms` has room in.
  void store(ErrorTerms& terms, int64_t first_position) const;

 private:
  Matrix<double> magnitudes_;
  Matrix<double> squares_;
  Matrix<double> underflows_;
  Matrix<double> cancellations_;
  Matrix<double> partials_;
  std::vector<WeightSummary> rows_;
};

}  // namespace attest::fast
