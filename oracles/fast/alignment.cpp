#include "attest/oracles/fast/alignment.hpp"

#include <algorithm>
#include <cmath>

#include "attest/oracles/fast/vector_kernels.hpp"
#include "attest/oracles/fast/vectorised.hpp"

namespace attest::fast {

Norms norms_of(std::span<const double> row, DataType type) {
  const double squares = dot(row, row);
  const FloatFormat& format = format_of(type);
  const double least = format.smallest_normal();
  int64_t subnormals = 0;
  // With four exponent bits, no product has a bit more than 24 places below one with a subnormal factor.
  if (format.exponent_bits > 4) {
    vectorised([row, least, &subnormals] {
      int64_t count = 0;
      for (const double value : row) count += static_cast<int>(value != 0) & static_cast<int>(std::abs(value) < least);
      subnormals = count;
    });
  }
  return {std::sqrt(squares), std::sqrt(squares + static_cast<double>(subnormals) * least * least)};
}

// A block cuts each of its terms, C included but for the largest, 24 bits below the power of two of that largest.
double alignment_loss(Norms left, Norms right, int64_t length, DataType type) {
  const double plain = left.plain * right.plain;
  const double aligned = left.aligned * right.aligned;
  const int64_t cuts = std::min<int64_t>(length, is_fp8(type) ? 16 : 8);
  return aligned > plain ? static_cast<double>(cuts) * (aligned - plain) : 0;
}

}  // namespace attest::fast
