// A false alarm is most often a rounding that the kernel makes and its route does not declare.
#pragma once

#include <optional>
#include <string>

#include "attest/oracles/compare.hpp"

namespace attest {

// No rounding explains a larger error / bound: a weight in bf16 is off by this many times as much as one in fp32.
inline constexpr double kMostRoundingRatio = 0x1p16;

// A sentence that names the one further rounding under which this output would pass, if there is one.
std::optional<std::string> missing_rounding(const Problem& problem, const Expected& expected, const Numerics& numerics,
                                            const TensorData& data, Port port);

}  // namespace attest
