// Rule 32: the bytes of an output's buffer that belong to no element must keep their poison.
#pragma once

#include "attest/reference/problem.hpp"
#include "attest/reference/sparse_buffer.hpp"

namespace attest {

struct StrayWrites {
  int64_t count = 0;  // of element-sized slots
  int64_t first = 0;  // as an element offset
};

// Takes time in proportion to the touched pages and the judged rows, however large the buffer is.
StrayWrites find_stray_writes(const Problem& problem, Port port, const Sample& sample, const SparseBuffer& buffer);

}  // namespace attest
