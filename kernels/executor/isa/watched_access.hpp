// Tells the race check and the observer, where there are any, of an access to device memory that is about to be made.
#pragma once

#include "attest/kernels/executor/isa/addressing.hpp"

namespace attest::executor {

void watch_scalar_load(Wave& wave, uint64_t address, int dwords);
// These come after the instruction has joined its wait queue.
void watch_load(Wave& wave, const LaneAddresses& at, uint32_t bytes);
void watch_store(Wave& wave, const LaneAddresses& at, uint32_t bytes, const LaneBytes& data);
void watch_update(Wave& wave, const LaneAddresses& at, const AtomicOperation& operation, const LaneBytes& data);

}  // namespace attest::executor
