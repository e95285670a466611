#pragma once

#include "attest/reference/problem.hpp"

namespace attest {

// Empty for a problem that is cheap enough to run whole. Otherwise it reaches every head and every batch, with the
// first and last rows where offsets are most extreme, and as many other pairs of a batch and a head as are cheap.
// Throws Unsupported if reaching every head and batch is too much work.
Sample choose_sample(const Problem& problem);

}  // namespace attest
