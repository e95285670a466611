// Bundles in words: what one holds, and how two differ.
#pragma once

#include <string>
#include <vector>

#include "attest/bundles/golden/bundle.hpp"

namespace attest {

std::vector<std::string> summarise(const Bundle& bundle);

// Causes first (graph, case, inputs), then their effect on the values. Empty if only the provenance differs.
std::vector<std::string> describe_changes(const Bundle& before, const Bundle& after);

}  // namespace attest
