// Checked access to a workgroup's LDS. Like hardware, it reads 0 and drops writes past the allocation.
#pragma once

#include "attest/kernels/executor/isa/transfer.hpp"
#include "attest/kernels/executor/sanitizers/lds_monitor.hpp"

namespace attest::executor {

void read_lds(Wave& wave, const Row& addresses, LaneMask lanes, uint32_t bytes, LaneBytes& data);
void write_lds(Wave& wave, const Row& addresses, LaneMask lanes, uint32_t bytes, const LaneBytes& data,
               LdsWrite how = LdsWrite::Store);

// In the order of the lanes. `data` holds the operand, then the expected value; it receives the old value.
void update_lds(Wave& wave, const Row& addresses, LaneMask lanes, const AtomicOperation& operation, LaneBytes& data);

}  // namespace attest::executor
