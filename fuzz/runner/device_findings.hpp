#pragma once

#include <vector>

#include "attest/fuzz/runner/outcome.hpp"
#include "attest/kernels/device.hpp"
#include "attest/reference/problem.hpp"

namespace attest {

// A device's diagnostic in the graph's terms: the instruction, the wave, the tensor and the logical element.
Finding finding_from(const Diagnostic& diagnostic, const Problem& problem);

// The first finding of each kind and kernel among the diagnostics with this verdict.
std::vector<Finding> findings_from(const RunReport& report, Verdict verdict, const Problem& problem);

}  // namespace attest
