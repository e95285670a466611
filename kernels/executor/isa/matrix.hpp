// Which row of an MFMA result each register holds in each lane.
#pragma once

#include "attest/kernels/executor/instruction.hpp"

namespace attest::executor {

constexpr int matrix_row(int side, int index, int lane) {
  return index / 4 * (4 * kLanes / side) + lane / side * 4 + index % 4;
}

constexpr int fp64_matrix_row(int index, int lane) { return index / 2 * 4 + lane / 16; }

}  // namespace attest::executor
