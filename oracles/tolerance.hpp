// What the elements of one output may hold: the bound, cut to the range that the mathematics allows.
#pragma once

#include <cmath>
#include <optional>
#include <span>
#include <vector>

#include "attest/oracles/bound.hpp"
#include "attest/oracles/quantisation.hpp"
#include "attest/oracles/value_range.hpp"

namespace attest {

class Tolerance {
 public:
  // The arguments must outlive the tolerance. `data` holds the inputs.
  Tolerance(const Problem& problem, Port port, const Expected& expected, const Numerics& numerics,
            const TensorData& data);

  // Chooses the row that the others speak of, with the arguments that ExpectedTensor::for_each_row gives.
  void select(int64_t position, int64_t batch, int64_t head, int64_t row);

  double wanted(int64_t column) const { return wanted_[column]; }
  // The largest error that passes, on the side of the expected value where `actual` lies.
  double bound(int64_t column, double actual) const {
    return actual < wanted_[column] ? below_[column] : above_[column];
  }
  // Error / bound: at most 1 if `actual` passes, and never NaN.
  double ratio(int64_t column, double actual) const {
    const double wanted = wanted_[column];
    if (actual == wanted || std::isnan(wanted)) return 0;
    if (problem_.is_backward() && std::isinf(below_[column])) return 0;
    if (std::isnan(actual) || std::isinf(wanted)) return INFINITY;
    if (std::abs(actual) >= largest_) {
      // The end of the range stands for everything beyond it; a format with infinities may also give one of those.
      const double outward = std::signbit(actual) ? -wanted : wanted;
      if (std::isinf(actual)) return !saturates_ && outward + bound(column, actual) > largest_ ? 0 : INFINITY;
      if (outward >= largest_) return 0;
    }
    return std::abs(actual - wanted) / bound(column, actual);
  }
  // The largest ratio() of the row, if that is at most 1 and no value is at the end of the range. It is far quicker.
  std::optional<double> plain_ratio(std::span<const double> actual) const;

  std::span<const double> wanted() const { return wanted_; }
  std::span<const double> below() const { return below_; }
  std::span<const double> above() const { return above_; }

 private:
  const Problem& problem_;
  const Numerics& numerics_;
  const ExpectedTensor& tensor_;
  Bound bound_;
  std::optional<Quantisation> quantisation_;
  std::optional<ValueRange> range_;
  double largest_;
  bool saturates_;
  std::span<const double> wanted_;
  std::vector<double> below_;
  std::vector<double> above_;
};

}  // namespace attest
