// The rules of the contract that need no lengths, offsets or tables. All throw InvalidGraph or Unsupported.
#pragma once

#include "attest/reference/problem.hpp"

namespace attest {

// Every port names a well-formed tensor, and the ports and attributes in use go together.
void check_structure(const Graph& graph);

// Lower ranks get leading 1s.
Index4 shape_of(const Tensor& tensor);

}  // namespace attest
