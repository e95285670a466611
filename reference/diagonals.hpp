#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "attest/reference/band.hpp"

namespace attest {

// The least and the greatest `key - query` that a band shows in a sequence with at least one of each. Two bands
// mask that sequence alike exactly if these are equal.
inline std::pair<int64_t, int64_t> diagonals(const Band& band, int64_t queries, int64_t keys) {
  const int64_t centre = band.diagonal == Diagonal::TopLeft ? 0 : keys - queries;
  const int64_t reach = queries + keys;
  return {std::max(centre - std::min(band.left.value_or(reach), reach) + 1, 1 - queries),
          std::min(centre + std::min(band.right.value_or(reach), reach), keys - 1)};
}

// The band without the bounds that hide no key, at any lengths up to these.
inline Band without_idle_bounds(Band band, int64_t queries, int64_t keys) {
  const auto [least, greatest] = diagonals(band, queries, keys);
  if (least == 1 - queries) band = {std::nullopt, band.right, band.diagonal};
  if (greatest == keys - 1) band.right.reset();
  return band.is_open() ? Band{} : band;
}

}  // namespace attest
