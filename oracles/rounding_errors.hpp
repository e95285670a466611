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

// The format at whose resolution the oracle looks at the inputs. Those that are coarser than fp8 meet fp8 weights.
inline DataType resolution_of(const Problem& problem) {
  const DataType query = problem.layout(Port::Q).type;
  return is_quantised(query) && !is_fp8(query) ? DataType::Fp8E4M3 : query;
}

// Rule 14 fixes the format of weights that are scaled. Those scaled by the tile are left to Quantisation.
inline DataType weight_type(const Problem& problem, const Numerics& numerics) {
  if (problem.has(Port::ScaleS)) return problem.layout(Port::Q).type;
  return numerics.weight_scale == WeightScale::Tile ? numerics.accumulator : numerics.weights;
}

// An array that an output does not need counts as zeros.
inline double term(const std::vector<float>& array, int64_t index) { return array.empty() ? 0 : array[index]; }

// How far a score of the row at `position` can be off, before the exponential.
inline double score_error(const Problem& problem, const ErrorTerms& terms, int64_t position, const Numerics& numerics) {
  const double products = term(terms.query, position);
  double error = format_of(numerics.accumulator).unit_roundoff() * term(terms.score, position);
  if (numerics.scaled_query) error += relative_error(*numerics.scaled_query, numerics.rounding) * products;
  if (!numerics.scores) return error;
  // What `score` holds beside the dot product is at least eight times the size of any score that matters. Both terms
  // are rounded up, by less than this slack.
  constexpr double kSlack = 1 - 0x1p-6;
  const double size = (term(terms.score, position) - kSlack * static_cast<double>(problem.qk_dim + 8) * products) / 8;
  const Attributes& attributes = problem.attributes();
  const int additions =
      (problem.has(Port::Bias) ? 1 : 0) + (attributes.alibi_mask ? 1 : 0) + (attributes.softcap ? 2 : 0);
  // Once as a product, once when scaled, and once for each thing that is then done to it.
  const double rounded = additions > 0 ? 2 * products + additions * size : 2 * std::min(products, size);
  return error + relative_error(*numerics.scores, numerics.rounding) * rounded;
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
