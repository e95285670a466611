// Rules 4 and 5: the band of keys that a query sees.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>

#include "attest/reference/graph.hpp"

namespace attest {

struct KeyRange {
  int64_t begin = 0;
  int64_t end = 0;  // begin <= end

  bool empty() const { return begin == end; }
  bool operator==(const KeyRange&) const = default;
};

struct Band {
  std::optional<int64_t> left;   // >= 1 and counts the diagonal; unset is open
  std::optional<int64_t> right;  // >= 0; unset is open
  Diagonal diagonal = Diagonal::TopLeft;

  bool is_open() const { return !left && !right; }

  // The keys visible to `query` in a sequence of `queries` by `keys`.
  KeyRange visible(int64_t query, int64_t queries, int64_t keys) const {
    const int64_t centre = diagonal == Diagonal::TopLeft ? query : query + keys - queries;
    // Bounds may be as large as INT64_MAX; none can reach further than this.
    const int64_t reach = queries + keys + 1;
    const int64_t end = std::clamp<int64_t>(centre + std::min(right.value_or(reach), reach) + 1, 0, keys);
    return {std::clamp<int64_t>(centre - std::min(left.value_or(reach), reach) + 1, 0, end), end};
  }

  bool operator==(const Band&) const = default;
};

// Folds the deprecated flags into the bounds. Throws InvalidGraph.
Band band_of(const Attributes& attributes);

std::string describe(const Band& band);  // such as "bottom-right, left bound 33, right bound 0"

}  // namespace attest
