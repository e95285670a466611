// Compares two records of one space, and rules on what changed.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "attest/fuzz/routing/gate/approvals.hpp"
#include "attest/fuzz/routing/gate/equivalence.hpp"
#include "attest/fuzz/routing/gate/witness.hpp"

namespace attest::routing {

struct DiffSide {
  const Record& record;
  EngineSource engines;  // asked only if something changed
};

struct DiffSettings {
  std::string device = "cpu";
  int threads = 1;
  double campaign_seconds = 30;  // shared among the changed binaries
  bool expect_identical = false;
  std::vector<Approval> approvals;
  std::function<void(const std::string&)> progress = [](const std::string&) {};
};

struct RoutePair {
  std::string base;
  std::string head;
  int64_t requests = 0;
};

// Requests that changed alike and got one ruling.
struct Group {
  Change change = Change::Unchanged;
  Ruling ruling = Ruling::Harmless;
  std::string topic;  // the cause, the launch's field or the binary that changed
  Condition condition;
  std::string phrase;
  int64_t requests = 0;           // 0 for a binary that no request of the space reaches
  std::vector<RoutePair> routes;  // the most common first
  std::string example;            // a request, and what the sides said of it
  std::string arch;               // of the example and the witness
  std::optional<Witness> witness;
  int64_t campaign_cases = 0;
  std::optional<std::string> approved;  // the reason
  bool blocks = false;
};

struct InconsistentGroup {
  Inconsistency kind = Inconsistency::RefusedTwin;
  bool is_new = false;  // base did not have it
  std::string phrase;
  int64_t requests = 0;
  std::string request;  // an example
  std::string other;
};

struct Diff {
  std::vector<std::string> archs;
  int64_t requests = 0;  // valid ones, on all architectures
  int64_t invalid = 0;
  int64_t served = 0;  // by head
  int64_t runs = 0;
  std::vector<Group> groups;  // the most serious first
  std::vector<InconsistentGroup> inconsistencies;
  std::vector<Approval> stale_approvals;

  bool blocked() const;
  // Requests by change and by ruling, and those approved. A binary that no request reaches counts as one.
  std::vector<std::pair<std::string_view, int64_t>> counts() const;
};

// The records must have one space and the same architectures.
Diff diff_routes(const DiffSide& base, const DiffSide& head, const DiffSettings& settings);

}  // namespace attest::routing
