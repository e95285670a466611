// Compares two records of one space, and rules on what changed.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "attest/fuzz/routing/gate/approvals.hpp"
#include "attest/fuzz/routing/gate/equivalence.hpp"
#include "attest/fuzz/routing/gate/kernel_evidence.hpp"

namespace attest::routing {

struct DiffSide {
  const Record& record;
  EngineSource engines;  // asked only if something changed
};

struct DiffSettings {
  std::string device = "cpu";
  DeviceSettings device_settings;
  int threads = 1;
  int64_t cases = 600;            // the evidence that a changed kernel needs
  std::optional<double> seconds;  // at most, shared among the changed kernels
  bool expect_identical = false;
  bool archs_were_named = true;  // else the files of other architectures matter too
  std::vector<Approval> approvals;
  std::vector<Cause> known;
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
  int64_t requests = 0;           // 0 for a kernel that only drawn cases show, or a file
  std::vector<RoutePair> routes;  // the most common first
  std::string example;            // a request, and what the sides said of it
  std::string arch;               // of the example and the witness
  std::optional<Witness> witness;
  std::optional<Evidence> evidence;     // of a kernel that was fuzzed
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
  int64_t unchanged = 0;
  int64_t invalid = 0;
  int64_t served = 0;  // by head
  int64_t runs = 0;
  std::vector<Group> groups;  // the most serious first
  std::vector<InconsistentGroup> inconsistencies;
  std::vector<Approval> stale_approvals;

  std::vector<std::string> undone;  // a sentence for each architecture on which nothing was served
  std::vector<std::string> notes;

  bool blocked() const;
  bool is_incomplete() const;  // something was neither judged nor approved
  // Requests by change and by ruling, and those approved. A kernel or a file without requests counts as one.
  std::vector<std::pair<std::string_view, int64_t>> counts() const;
};

// The records must have one space and the same architectures.
Diff diff_routes(const DiffSide& base, const DiffSide& head, const DiffSettings& settings);

}  // namespace attest::routing
