// hipDNN's template sweeps, versions 1 and 2.
#pragma once

#include <vector>

#include "attest/reference/support/json.hpp"

namespace attest::hipdnn {

// The entries of a sweep.json, once its version is checked.
std::vector<JsonField> sweep_cases(const JsonField& sweep);

// The graph of one entry. `label` names it in later messages.
JsonField expand_case(const JsonField& graph_template, const JsonField& entry, const std::string& label);

}  // namespace attest::hipdnn
