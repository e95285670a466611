// The kinds of matrix instruction. Each reads the formats of A and B from its opcode's parameter. EXEC has no effect.
#pragma once

#include "attest/kernels/executor/isa/matrix_operands.hpp"

namespace attest::executor::matrix {

// Both tile sizes of one instruction.
struct Sizes {
  Handler large;  // 32 x 32
  Handler small;  // 16 x 16
};

Sizes dense(Accumulation how);
Handler dense_fp64();
Sizes scaled();  // also without scales, if a format is narrower than 8 bits
Sizes sparse(Accumulation how);

// CDNA3's arithmetic for 8- and 16-bit floats and xf32, bit for bit. The host must keep denormals.
void multiply_exactly(HostLevel level, int side, const Factor& a, const Factor& b, const Row* c, Row* d);

}  // namespace attest::executor::matrix
