// What is known of a kernel's timing before it runs.
#pragma once

#include "attest/kernels/executor/program.hpp"

namespace attest::executor {

// Fills in each instruction's issue slots, and the program's wait-state faults.
void add_timing(Program& program, Arch arch);

}  // namespace attest::executor
