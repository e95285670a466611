// A false alarm is most often a rounding that the kernel makes and its route does not declare.
#pragma once

#include <optional>
#include <string>

#include "attest/oracles/compare.hpp"

namespace attest {

// A sentence that names the one further rounding under which this output would pass, if there is one.
std::optional<std::string> missing_rounding(const Problem& problem, const Expected& expected, const Numerics& numerics,
                                            const TensorData& data, Port port);

}  // namespace attest
