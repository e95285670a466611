// Gives each changed request a ruling, from as few runs as will do.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "attest/fuzz/routing/gate/sides.hpp"
#include "attest/fuzz/routing/requests/facet_table.hpp"

namespace attest::routing {

struct ChangedRequest {
  size_t request = 0;
  size_t row = 0;  // in the facet table
  const Answer* base = nullptr;
  const Answer* head = nullptr;
  Change change = Change::Unchanged;
  std::string topic;                       // the cause, the launch's field or the binary that changed
  std::shared_ptr<const Witness> witness;  // null if there is nothing to run
  bool examined = false;                   // the witness is this request, not one like it
  bool is_looser = false;                  // it stands for looser numerics, beside whatever else changed in the request

  Ruling ruling() const { return witness ? witness->ruling : is_looser ? Ruling::Looser : Ruling::Harmless; }
  bool needs_evidence() const;
};

// About how long a request takes to run.
double cost_of(const Case& spec);

// Runs this very request.
void examine(Sides& sides, const RequestSpace& space, ChangedRequest& changed);

// Sorts requests of one architecture into strata by routes and mask, and runs a few of each.
// With `may_hurry`, a regression may be put down to requests that an approval would have told apart from it.
void gather_evidence(Sides& sides, const RequestSpace& space, const FacetTable& table,
                     std::span<ChangedRequest> changes, int threads, bool may_hurry);

}  // namespace attest::routing
