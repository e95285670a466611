// Where an engine's answers disagree with what requests mean. It takes one record, and no runs.
#pragma once

#include <cstddef>
#include <vector>

#include "attest/fuzz/routing/record/record.hpp"
#include "attest/fuzz/routing/requests/meaning.hpp"

namespace attest::routing {

enum class Inconsistency {
  RefusedTwin,  // the request is declined, and one that means the same is served
  SharedLaunch  // the request gets the launch of one that means something else
};

struct InconsistentPair {
  Inconsistency kind;
  size_t request;
  size_t other;
};

// For each request; all zero for an invalid one.
std::vector<Meaning> meanings_of(const RequestSpace& space, int threads);

// In the order of the requests, each at most once.
std::vector<InconsistentPair> find_inconsistencies(const std::vector<Meaning>& meanings, const Sweep& sweep);

}  // namespace attest::routing
