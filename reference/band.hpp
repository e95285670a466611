// Rules 4, 5 and 38: the band of keys that a query sees.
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
  int64_t first_keys = 0;  // that the left bound does not hide (rule 38); 0 if it is open

  bool is_open() const { return !left && !right; }

  // The keys between the two bounds, for `query` in a sequence of `queries` by `keys`.
  KeyRange window(int64_t query, int64_t queries, int64_t keys) const {
    const int64_t centre = diagonal == Diagonal::TopLeft ? query : query + keys - queries;
    // Bounds may be as large as INT64_MAX; none can reach further than this.
    const int64_t reach = queries + keys + 1;
    const int64_t end = std::clamp<int64_t>(centre + std::min(right.value_or(reach), reach) + 1, 0, keys);
    return {std::clamp<int64_t>(centre - std::min(left.value_or(reach), reach) + 1, 0, end), end};
  }

  // The query sees the keys of the first range, less those of the second.
  KeyRange visible(int64_t query, int64_t queries, int64_t keys) const {
    const KeyRange range = window(query, queries, keys);
    return {first_keys > 0 ? 0 : range.begin, range.end};
  }
  KeyRange gap(int64_t query, int64_t queries, int64_t keys) const {
    const int64_t end = window(query, queries, keys).begin;
    return {first_keys > 0 ? std::min(first_keys, end) : end, end};
  }

  bool operator==(const Band&) const = default;
};

// Folds the deprecated flags into the bounds. Throws InvalidGraph.
Band band_of(const Attributes& attributes);

std::string describe(const Band& band);  // such as "bottom-right, left bound 33, right bound 0"

}  // namespace attest
