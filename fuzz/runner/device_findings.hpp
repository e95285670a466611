#pragma once

#include <vector>

#include "attest/fuzz/runner/outcome.hpp"
#include "attest/kernels/device.hpp"
#include "attest/reference/problem.hpp"

namespace attest {

// A device's failures and hazards in the graph's terms: the instruction, the wave, the tensor and the logical element.
// There is one for each kind and each buffer or instruction: the first that the device gave, in the device's order.
std::vector<Finding> findings_from(const RunReport& report, const Problem& problem);

// One diagnostic, with all that needs no graph. `code` is its kernel, and may be null.
Finding finding_in(const CodeObject* code, const Diagnostic& diagnostic);

// Such as "o[0,1,17,3]" or "64 bytes past the end of dk". Empty unless the buffer is the tensor of a port.
std::string describe_byte(const BufferId& buffer, int64_t byte_offset, const Problem& problem);

}  // namespace attest
