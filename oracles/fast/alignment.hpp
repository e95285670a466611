// What CDNA3's matrix unit loses when it aligns products to the exponent of a subnormal factor. See docs/verdict.md.
#pragma once

#include <span>

#include "attest/reference/number_format.hpp"

namespace attest::fast {

// Of one row, or the largest among several.
struct Norms {
  double plain = 0;
  double aligned = 0;  // with each subnormal counted as the smallest normal number
};

Norms norms_of(std::span<const double> row, DataType type);

// What a dot product can lose to subnormals, beyond what its plain norms pay for, in unit roundoffs of fp32.
double alignment_loss(Norms left, Norms right, int64_t length, DataType type);

}  // namespace attest::fast
