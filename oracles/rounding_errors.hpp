// What each rounding that a route declares can cost.
#pragma once

#include <algorithm>
#include <bit>

#include "attest/oracles/oracle.hpp"
#include "attest/reference/numerics.hpp"

namespace attest {

// Roundings that follow a sum: the reciprocal or logarithm, scales, and the merging of partial results.
inline constexpr double kFinalSteps = 8;

inline double relative_error(DataType type, Rounding rounding) {
  return format_of(type).unit_roundoff() * (rounding == Rounding::TowardZero ? 2 : 1);
}

// The largest absolute error of one rounding below the normal range.
inline double subnormal_error(DataType type, const Numerics& numerics) {
  const FloatFormat& format = format_of(type);
  const bool flushed = numerics.flushes_subnormals && format.exponent_bits >= 8;
  return flushed ? format.smallest_normal() : format.smallest_normal() * relative_error(type, numerics.rounding);
}

// Rule 14 fixes the format of weights that are scaled.
inline DataType weight_type(const Problem& problem, const Numerics& numerics) {
  return problem.has(Port::ScaleS) ? problem.layout(Port::Q).type : numerics.weights;
}

// An array that an output does not need counts as zeros.
inline double term(const std::vector<float>& array, int64_t index) { return array.empty() ? 0 : array[index]; }

// How far a score of the row at `position` can be off, before the exponential.
inline double score_error(const ErrorTerms& terms, int64_t position, const Numerics& numerics) {
  const double summed = format_of(numerics.accumulator).unit_roundoff() * term(terms.score, position);
  if (!numerics.scaled_query) return summed;
  return summed + relative_error(*numerics.scaled_query, numerics.rounding) * term(terms.query, position);
}

// The last rounding, to an output's type.
class OutputRounding {
 public:
  OutputRounding() = default;
  OutputRounding(DataType type, const Numerics& numerics)
      : relative_(relative_error(type, numerics.rounding)), floor_(subnormal_error(type, numerics)) {}

  // For any number no larger in size than `value`.
  double error_at(double value) const {
    constexpr uint64_t kExponentField = uint64_t{0x7FF} << 52;
    return std::max(relative_ * std::bit_cast<double>(std::bit_cast<uint64_t>(value) & kExponentField), floor_);
  }

 private:
  double relative_ = 0;
  double floor_ = 0;
};

}  // namespace attest
