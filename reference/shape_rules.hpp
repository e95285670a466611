// The rules on each tensor's dims and type.
#pragma once

#include "attest/reference/problem.hpp"

namespace attest {

// Needs the problem's sizes. Throws InvalidGraph.
void check_shapes(const Problem& problem);

// How a descale lies over its operand (rule 36).
struct Blocks {
  Index4 extents;  // as Layout::block
  bool is_paged;
};
Blocks blocks_of(const Problem& problem, Port descale);

}  // namespace attest
