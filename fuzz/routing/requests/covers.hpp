// Describes a set of requests by a few short conditions.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "attest/fuzz/routing/requests/facet_table.hpp"

namespace attest::routing {

struct Cover {
  Condition condition;
  std::string phrase;
  std::vector<size_t> rows;  // the members for which it holds and no earlier cover does
  // If so, it holds for no row but members, and none of its terms can be dropped without losing that.
  bool exact = true;
};

inline constexpr size_t kMaxCovers = 6;

// Splits `members` into at most kMaxCovers covers. Where that is too few, or the facets cannot
// tell a member from another row of `universe`, a cover is not exact. Both lists ascend.
std::vector<Cover> find_covers(const FacetTable& table, const std::vector<size_t>& members,
                               const std::vector<size_t>& universe);

}  // namespace attest::routing
