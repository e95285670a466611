// Carries findings at instructions from one build of a kernel to another.
#pragma once

#include "attest/fuzz/runner/outcome.hpp"
#include "attest/fuzz/triage/code_change.hpp"

namespace attest::routing {

// Worked out once for each two builds.
const CodeChange& change_between(const CodeObject& base, const CodeObject& head);

// Base's findings, each with the landmark that its instruction has in head.
std::vector<Finding> as_in_head(const Outcome& base, const Outcome& head);

}  // namespace attest::routing
