// Finds the run that says most about one request, and makes it small.
#pragma once

#include "attest/fuzz/routing/gate/sides.hpp"

namespace attest::routing {

// Runs each side that has a route on seeded inputs, then on up to `probes` mask probes. If base is wrong on all of
// them, it looks for a case nearby, with the same routes, on which base is right.
Witness examine(Sides& sides, const Answers& answers, const Problem& request, int probes = 8);

// As small as it can be while the routes, the ruling and `condition` stay.
Witness minimise(Sides& sides, const Witness& witness, const Condition& condition);

// Whether `second` should speak for both. One that shows anything outweighs one that could not be judged.
bool outweighs(const Witness& second, const Witness& first);

// Requests with equal traits differ only in sizes, types and layouts: a router that mistakes the mask or the scale
// of one is likely to mistake the other's.
std::string mask_traits(const Problem& problem);

}  // namespace attest::routing
