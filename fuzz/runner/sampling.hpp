#pragma once

#include "attest/reference/problem.hpp"

namespace attest {

// Empty for a problem that is cheap enough to run whole. Otherwise the first and last rows of the first and last
// heads and batches, where offsets are most extreme, and a few seeded others. Throws Unsupported if even that is
// too much work.
Sample choose_sample(const Problem& problem);

}  // namespace attest
