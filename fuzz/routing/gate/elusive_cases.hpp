// Picks cases for a change to a kernel that ordinary cases seldom show. Such a change is most often to the mask of one
// row or column of a tile, to the high half of an address, or to arithmetic that is right for small numbers.
#pragma once

#include <functional>
#include <map>

#include "attest/fuzz/generator/generator.hpp"
#include "attest/reference/support/random.hpp"

namespace attest::routing {

// Gives another draw for each attempt, from 1 on.
using Drawing = std::function<Draw(int64_t attempt)>;

// With an offset past 2 GiB, unless many attempts give none.
Draw draw_far_offset(const Drawing& drawing);

// A parent with one size in the upper half of what the space allows, and short lengths otherwise. Sizes take turns.
Genes with_large_size(int64_t turn, const Space& space, Random& random);

// Counts the places within a tile at which the keys of sequences have ended. A sequence counts by the share of a tile
// that its queries fill, since each wave may have a copy of the code.
class TailCensus {
 public:
  explicit TailCensus(const KernelProfile& profile) : query_tile_(profile.query_tile), key_tile_(profile.key_tile) {}

  void add(const Problem& problem);

  // Of a few draws, the one whose sequences end where the fewest have.
  Draw draw_rare_tail(const Drawing& drawing) const;

 private:
  std::map<int64_t, double> tails_of(const Problem& problem) const;

  int64_t query_tile_;
  int64_t key_tile_;
  std::map<int64_t, double> counts_;
};

}  // namespace attest::routing
