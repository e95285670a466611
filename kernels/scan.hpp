// What can be said of a code object without running it.
#pragma once

#include <string_view>
#include <vector>

#include "attest/kernels/device.hpp"

namespace attest {

// The missing wait states of every kernel, and one Unjudged for each thing in its reachable code that the executor does
// not model, and so cannot check. `arch` picks the entry of an offload bundle. Throws InputError if the file is not a
// code object for a known architecture, and Unsupported in a build without the executor.
std::vector<Diagnostic> scan_code(const CodeObject& code, std::string_view arch);

}  // namespace attest
