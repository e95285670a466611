// Loads from LDS deliver at once here. A matrix instruction that follows one sooner than the data can arrive, with no
// wait between, gets the register's old value on hardware, and some kernels count on that. It gets the same here.
#pragma once

#include "attest/kernels/executor/program.hpp"

namespace attest::executor {

// Needs the blocks and the issue slots.
void delay_late_loads(Program& program);

}  // namespace attest::executor
