#include "attest/kernels/executor/isa/watched_access.hpp"

#include "attest/kernels/executor/observer.hpp"
#include "attest/kernels/executor/workgroup.hpp"

namespace attest::executor {
namespace {

// Calls `visit(lane, bytes)` for each lane that reaches device memory.
template <class Visit>
void for_each_global(const LaneAddresses& at, uint32_t bytes, Visit visit) {
  for_each_lane(at.global, [&](int lane) { visit(lane, bytes); });
  for_each_lane(at.partial, [&](int lane) { visit(lane, at.bytes_in_range[lane]); });
}

void tell_observer(Wave& wave, const LaneAddresses& at, uint32_t bytes) {
  if (Observer* observer = wave.group->dispatch().observer) {
    for_each_global(at, bytes, [&](int lane, uint32_t size) { observer->writes(wave, lane, at.address[lane], size); });
  }
}

// Nothing can race for an input, and an access outside every buffer is a finding already.
void log_lane(const Wave& wave, AccessLog& log, const AccessLog::Lane& lane) {
  const Region* region = wave.group->dispatch().space->near(lane.address);
  if (region != nullptr && region->writable() && lane.address - region->base < region->size())
    log.lanes.push_back(lane);
}

// Closes the lanes from `first` on.
void log_access(const Wave& wave, AccessLog& log, size_t first, AccessKind kind, bool acquires, bool releases) {
  if (log.lanes.size() == first) return;
  const InOrderQueue& queue = wave.waits.vector_memory;
  log.events.emplace_back(AccessLog::Access{wave.current->address,
                                            kind,
                                            static_cast<uint8_t>(wave.index),
                                            acquires,
                                            releases,
                                            {queue.issued(), queue.finished()},
                                            log.lanes.size()});
}

// One look serves all lanes of a load that stays near one input, as most do.
bool reads_only_an_input(const Wave& wave, const LaneAddresses& at) {
  uint64_t differing = 0;
  for (const uint64_t address : at.address) differing |= address ^ at.address[0];
  const uint64_t low_bits = differing == 0 ? 0 : ~uint64_t{0} >> std::countl_zero(differing);
  const AddressSpace& space = *wave.group->dispatch().space;
  const Region* region = space.near(at.address[0] & ~low_bits);
  return region != nullptr && !region->writable() && region == space.near(at.address[0] | low_bits);
}

// sc0 alone is the scope of a workgroup, and sc1 that of the device or the system.
bool is_atomic(const Wave& wave) { return wave.current->has(kSc1); }

}  // namespace

void watch_scalar_load(Wave& wave, uint64_t address, int dwords) {
  AccessLog* log = wave.group->access_log();
  if (log == nullptr) return;
  const size_t first = log->lanes.size();
  for (int i = 0; i < dwords; ++i) log_lane(wave, *log, {.address = address + uint64_t{4} * i, .bytes = 4});
  log_access(wave, *log, first, AccessKind::Load, false, false);
}

void watch_load(Wave& wave, const LaneAddresses& at, uint32_t bytes) {
  AccessLog* log = wave.group->access_log();
  if (log == nullptr || reads_only_an_input(wave, at)) return;
  const size_t first = log->lanes.size();
  for_each_global(at, bytes,
                  [&](int lane, uint32_t size) { log_lane(wave, *log, {.address = at.address[lane], .bytes = size}); });
  log_access(wave, *log, first, is_atomic(wave) ? AccessKind::AtomicLoad : AccessKind::Load, is_atomic(wave), false);
}

void watch_store(Wave& wave, const LaneAddresses& at, uint32_t bytes, const LaneBytes& data) {
  tell_observer(wave, at, bytes);
  AccessLog* log = wave.group->access_log();
  if (log == nullptr) return;
  const size_t first = log->lanes.size();
  for_each_global(at, bytes,
                  [&](int lane, uint32_t size) { log_lane(wave, *log, {at.address[lane], data[lane], size}); });
  // No flag is wider than eight bytes.
  log_access(wave, *log, first, is_atomic(wave) ? AccessKind::AtomicStore : AccessKind::Store, false,
             is_atomic(wave) && bytes <= 8);
}

void watch_update(Wave& wave, const LaneAddresses& at, const AtomicOperation& operation, const LaneBytes& data) {
  tell_observer(wave, at, operation.bytes);
  AccessLog* log = wave.group->access_log();
  if (log == nullptr) return;
  const size_t first = log->lanes.size();
  for_each_lane(at.global, [&](int lane) {
    if (!operation.adds_zero(data[lane])) log_lane(wave, *log, {.address = at.address[lane], .bytes = operation.bytes});
  });
  const bool may_be_flag = operation.magnitude_bits == 0;  // a floating-point sum is none
  log_access(wave, *log, first, AccessKind::AtomicUpdate, may_be_flag && wave.current->dst[0].is_vector(), may_be_flag);
}

}  // namespace attest::executor
