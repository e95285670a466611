// Obsolete and ambiguous ways to write a hipDNN graph.
#pragma once

#include <string>
#include <vector>

#include "attest/reference/graph.hpp"

namespace attest::hipdnn {

// One line for each form that the graph uses. Throws InputError for one that cannot be read safely.
std::vector<std::string> note_older_forms(const Graph& graph, const std::string& label);

}  // namespace attest::hipdnn
