// Gives each changed request a ruling, from as few runs as will do.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "attest/fuzz/routing/gate/witness.hpp"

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

  Ruling ruling() const { return witness ? witness->ruling : Ruling::Harmless; }
};

bool needs_evidence(Change change);

// About how long a request takes to run.
double cost_of(const Case& spec);

// Runs this very request.
void examine(Bench& bench, const RequestSpace& space, ChangedRequest& changed);

// Sorts requests of one architecture into strata by routes and mask, and runs a few of each.
void gather_evidence(Bench& bench, const RequestSpace& space, std::span<ChangedRequest> changes, int threads);

struct Campaign {
  std::shared_ptr<const Witness> witness;  // the most serious
  int64_t cases = 0;                       // that were judged on both sides
};

// Fuzzes a changed binary on both sides until the time is up or head regresses. `earlier` may be null.
Campaign run_campaign(Bench& bench, const std::string& kernel, double seconds, std::shared_ptr<const Witness> earlier);

// The witness that should speak for both. One that was judged outweighs one that could not be. Either may be null.
std::shared_ptr<const Witness> weightier(std::shared_ptr<const Witness> first, std::shared_ptr<const Witness> second);

}  // namespace attest::routing
