// Checked access to a workgroup's LDS. Like hardware, it reads 0 and drops writes past the allocation.
#pragma once

#include "attest/kernels/executor/isa/transfer.hpp"
#include "attest/kernels/executor/workgroup.hpp"

namespace attest::executor {

void read_lds(Wave& wave, const Row& addresses, LaneMask lanes, uint32_t bytes, LaneBytes& data);
void write_lds(Wave& wave, const Row& addresses, LaneMask lanes, uint32_t bytes, const LaneBytes& data,
               LdsWrite how = LdsWrite::Store);

// In the order of the lanes. `data` holds the operand, then the expected value; it receives the old value.
void update_lds(Wave& wave, const Row& addresses, LaneMask lanes, const AtomicOperation& operation, LaneBytes& data);

// Nearly every access is a simple one: all lanes take part, with whole dwords inside the allocation. If this one is,
// it gets its range, and needs none of the care of the functions above.
ATTEST_INLINE bool is_simple(Wave& wave, LdsAccess& access) {
  uint32_t lowest = UINT32_MAX;
  uint32_t highest = 0;
  uint32_t all_bits = access.bytes;
  for (const uint32_t address : access.addresses) {
    lowest = std::min(lowest, address);
    highest = std::max(highest, address);
    all_bits |= address;
  }
  access.range = {lowest, highest + access.bytes};
  // Otherwise clang takes each address out of a vector register, which is slower than loading it.
  asm volatile("" : : "r"(&access) : "memory");
  return access.lanes == kAllLanes && all_bits % 4 == 0 &&
         uint64_t{highest} + access.bytes <= wave.group->lds().size() &&
         !wave.group->dispatch().probe->spoils_early_reads;
}

// After a simple read into these registers.
ATTEST_INLINE void watch_simple_read(Wave& wave, const LdsAccess& access, const Row* registers) {
  LdsMonitor* monitor = wave.group->lds_monitor();
  if (monitor == nullptr) return;
  monitor->read(wave, access);
  for (uint32_t row = 0; row < access.bytes / 4; ++row) wave.group->garbage_watch().note_moved(registers[row]);
}

}  // namespace attest::executor
