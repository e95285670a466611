// The conditions among which attest looks for the trigger of a new fault.
#pragma once

#include <vector>

#include "attest/fuzz/triage/condition.hpp"

namespace attest {

struct Edge {
  enum class Kind {
    Address,  // removing it leaves every value as it was
    Unusual,
    Ordinary,  // most cases have it, so it says something only if removing it cures
  };

  Kind kind;
  std::vector<Term> steps;  // on one facet, each narrower than the one before
};

// Those that the problem has, each with the steps that hold. The likeliest trigger comes first.
std::vector<Edge> edges_of(const Problem& problem, int64_t key_tile);

// Whether `changed` has an edge, other than an ordinary one, that `original` lacks. It may then fail for another cause.
bool gains_edge(const Problem& changed, const Problem& original);

// All the steps of all of them.
Condition terms_of(const std::vector<Edge>& edges);

}  // namespace attest
