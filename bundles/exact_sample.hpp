#pragma once

#include <optional>

#include "attest/reference/problem.hpp"

namespace attest {

// The rows that the exact oracle can check in a moment: all (an empty sample) if the problem is tiny, else seeded
// ones. Nothing for a backward problem whose smallest head group is too much work.
std::optional<Sample> exact_sample(const Problem& problem);

}  // namespace attest
