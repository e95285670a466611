#pragma once

#include <cstdint>
#include <numeric>
#include <vector>

namespace attest {

// For a non-negative count and a positive step.
constexpr int64_t divide_up(int64_t count, int64_t step) { return count / step + (count % step != 0 ? 1 : 0); }
constexpr int64_t round_up(int64_t count, int64_t step) { return divide_up(count, step) * step; }

// 0, then the total after each.
inline std::vector<int64_t> running_sums(const std::vector<int64_t>& lengths) {
  std::vector<int64_t> sums(lengths.size() + 1);
  std::partial_sum(lengths.begin(), lengths.end(), sums.begin() + 1);
  return sums;
}

}  // namespace attest
