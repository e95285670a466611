// An engine may choose its own dropout mask, but not how much of it is kept.
#pragma once

#include <optional>
#include <string>

#include "attest/oracles/oracle.hpp"

namespace attest {

// Says what is wrong if a fair draw would keep so many or so few less than once in 10^12 times.
std::optional<std::string> implausible_keep_rate(const ExpectedTensor& rng_dump, double drop_probability);

}  // namespace attest
