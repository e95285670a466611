// How long a matrix instruction occupies its unit.
#pragma once

#include "attest/kernels/executor/instruction.hpp"

namespace attest::executor {

// 2, 4, 8 or 16 for an instruction of Unit::Matrix. A pass takes four clocks, as one wait state does.
int passes_of(const Instruction& instruction, Arch arch);

}  // namespace attest::executor
