// Works out causes from failing cases. What one case suggests depends on that case alone, and suggestions add up in
// any order, so shards and resumed campaigns arrive at the causes of one unbroken run.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "attest/fuzz/triage/triage.hpp"

namespace attest {

// What the cases of one cause have in common.
struct Traits {
  std::string signature;  // equal for the cases of one cause
  std::string edge;       // the key of the term whose removal cured them; empty if none did
  Condition terms;        // that all of them meet
  std::set<std::string> symptoms;
  std::set<std::string> kernels;
  std::set<std::string> hashes;
  std::set<std::string> marks;

  void add(const Traits& other);
};

// A case as one of a cause.
struct Sighting {
  Traits traits;
  Finding finding;
  Case spec;
};

// Takes the case's edges away one after another, to see with which each finding goes. That costs a few runs.
std::vector<Sighting> trace(const Unexplained& failure, const Triage& triage, Runner& runner, const Scrutiny& scrutiny,
                            int64_t key_tile);

// For findings that need no trigger, or can have none.
std::vector<Sighting> group_untraced(const std::vector<Finding>& findings, const Case& spec);

// The cause of `cases` cases, of which `example` is the smallest.
Cause cause_of(const std::string& id, const Traits& traits, int64_t cases, const Finding& finding, const Case& example);

Traits read_traits(const JsonField& field);
Json traits_to_json(const Traits& traits);

}  // namespace attest
