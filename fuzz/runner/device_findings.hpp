#pragma once

#include <vector>

#include "attest/fuzz/runner/outcome.hpp"
#include "attest/kernels/device.hpp"
#include "attest/reference/problem.hpp"

namespace attest {

// A device's failures and hazards in the graph's terms: the instruction, the wave, the tensor and the logical element.
// There is one for each kind and each buffer or instruction.
std::vector<Finding> findings_from(const RunReport& report, const Problem& problem);

}  // namespace attest
