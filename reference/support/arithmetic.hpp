#pragma once

#include <cstdint>

namespace attest {

// For a non-negative count and a positive step.
constexpr int64_t divide_up(int64_t count, int64_t step) { return count / step + (count % step != 0 ? 1 : 0); }
constexpr int64_t round_up(int64_t count, int64_t step) { return divide_up(count, step) * step; }

}  // namespace attest
