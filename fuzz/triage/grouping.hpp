// Which failing cases share a cause. A campaign and a merge both apply this in the order of the case numbers.
#pragma once

#include <vector>

#include "attest/fuzz/campaign/worker.hpp"

namespace attest {

// The group that a case joins, or null if it must be shrunk into one of its own.
FindingGroup* group_for(std::vector<FindingGroup>& groups, const Finding& finding, const Traits& traits);

// A group of no cases yet, for a case with these traits and what it shrank to.
FindingGroup new_group(const Traits& traits, const TaskResult& shrunk);

}  // namespace attest
