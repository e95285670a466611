// Changes that somebody has accepted, with the reason: format "attest-approvals" (docs/routing.md).
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "attest/fuzz/routing/gate/ruling.hpp"
#include "attest/fuzz/routing/record/answer.hpp"
#include "attest/fuzz/triage/condition.hpp"

namespace attest::routing {

// Covers a request if every part that is set matches.
struct Approval {
  std::optional<Change> change;
  std::optional<Ruling> ruling;
  std::optional<std::string> kernel;  // on either side
  Condition when;
  std::string reason;
  std::string place;  // the file and the entry
};

std::vector<Approval> read_approvals(const JsonField& document);

}  // namespace attest::routing
