// As much of a problem as the exact oracle can do in a moment.
#pragma once

#include "attest/oracles/oracle.hpp"

namespace attest {

// Everything (an empty sample) if the problem is tiny; else seeded rows or, backward, a seeded head group.
Sample exact_sample(const Problem& problem);

// The exact oracle on that sample. Of a backward group that is too much work, it gives only some rows of dQ.
Expected exact_values(const Problem& problem, const TensorData& data, const Sample& sample, int threads);

}  // namespace attest
