#include "attest/kernels/executor/sanitizers/memory_races.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>

namespace attest::executor {
namespace {

using enum AccessKind;

constexpr bool is_store(AccessKind kind) { return kind == Store || kind == AtomicStore; }

// A bit for each kind that must be ordered with this one. Two atomic stores leave the value to chance.
constexpr uint32_t conflicts_of(AccessKind kind) {
  const auto bits = [](auto... kinds) { return ((1U << static_cast<int>(kinds)) | ...); };
  switch (kind) {
    case Load:
      return bits(Store, AtomicStore, AtomicUpdate);
    case Store:
      return bits(Load, Store, AtomicLoad, AtomicStore, AtomicUpdate);
    case AtomicLoad:
      return bits(Store);
    case AtomicStore:
      return bits(Load, Store, AtomicStore);
    case AtomicUpdate:
      return bits(Load, Store);
  }
  return 0;
}

constexpr uint32_t bits_of_bytes(uint32_t bytes) { return (bytes * 0x00204081 & 0x01010101) * 0xFF; }

const char* verb_of(AccessKind kind) {
  return kind == AtomicUpdate ? "updates" : (is_store(kind) ? "writes" : "reads");
}

}  // namespace

void MemoryRaces::hand_in(AccessLog log) {
  const std::lock_guard lock(mutex_);
  const uint64_t order = log.order;
  waiting_.emplace(order, std::move(log));
  for (; !waiting_.empty() && waiting_.begin()->first == next_order_; ++next_order_) {
    go_through(waiting_.begin()->second);
    waiting_.erase(waiting_.begin());
  }
  turn_.notify_all();
}

void MemoryRaces::drain(AccessLog& log) {
  std::unique_lock lock(mutex_);
  turn_.wait(lock, [&] { return is_abandoned_ || next_order_ == log.order; });
  if (!is_abandoned_) go_through(log);
  log.events.clear();
  log.lanes.clear();
}

void MemoryRaces::abandon() {
  const std::lock_guard lock(mutex_);
  is_abandoned_ = true;
  turn_.notify_all();
}

void MemoryRaces::go_through(const AccessLog& log) {
  if (workgroups_.size() == log.order) {
    workgroups_.push_back(log.workgroup);
    order_.begin_workgroup(log.order);
  }
  size_t lane = 0;
  for (const auto& event : log.events) {
    if (const auto* barrier = std::get_if<AccessLog::Barrier>(&event)) {
      order_.barrier(*barrier);
      continue;
    }
    const auto& access = std::get<AccessLog::Access>(event);
    has_float_sums_ = has_float_sums_ || (access.kind == AtomicUpdate && !access.releases);
    is_order_free_ = is_order_free_ && !access.acquires;
    for (; lane < access.end; ++lane) check_lane(log, access, log.lanes[lane]);
  }
}

void MemoryRaces::check_lane(const AccessLog& log, const AccessLog::Access& access, const AccessLog::Lane& lane) {
  if (access.acquires) order_.acquire(access.wave, lane.address);
  if (access.releases) order_.release(access.wave, lane.address, access.tickets);
  const uint32_t skew = lane.address % 4;
  std::array<uint32_t, 5> words{};
  std::memcpy(reinterpret_cast<char*>(words.data()) + skew, lane.data.data(), sizeof lane.data);
  uint32_t bytes = ((1U << lane.bytes) - 1) << skew;
  for (uint32_t word = 0; bytes != 0; ++word, bytes >>= 4) {
    check_dword(log, access, lane.address - skew + uint64_t{4} * word,
                {order_.id_of(access.wave), access.tickets.issued, words[word], access.instruction / 4, bytes & 0xF});
  }
}

inline void MemoryRaces::check_dword(const AccessLog& log, const AccessLog::Access& access, uint64_t address,
                                     const Cell& cell) {
  if (last_line_.first != address / kLineBytes) last_line_ = {address / kLineBytes, &lines_[address / kLineBytes]};
  Line& line = *last_line_.second;
  const size_t place = address % kLineBytes / 4;
  const auto is_ordered = [&](const Cell& other) { return order_.is_ordered(other.wave, other.ticket, access.wave); };

  for (uint32_t kinds = conflicts_of(access.kind); kinds != 0; kinds &= kinds - 1) {
    const auto kind = static_cast<AccessKind>(std::countr_zero(kinds));
    for (const auto& cells : line.kinds[static_cast<size_t>(kind)]) {
      if (!cells) break;
      const Cell& earlier = (*cells)[place];
      const uint32_t shared = earlier.bytes & cell.bytes;
      if (shared == 0 || is_ordered(earlier)) continue;
      is_order_free_ = false;
      // Two stores of one value give that value in either order.
      if (is_store(kind) && is_store(access.kind) && ((earlier.value ^ cell.value) & bits_of_bytes(shared)) == 0)
        continue;
      report(log, access, address + std::countr_zero(shared), earlier, kind);
    }
  }

  for (auto& cells : line.kinds[static_cast<size_t>(access.kind)]) {
    if (!cells) cells = std::make_unique<Cells>();
    Cell& kept = (*cells)[place];
    const bool is_superseded = kept.bytes == 0 || ((kept.bytes & ~cell.bytes) == 0 && is_ordered(kept));
    if (!is_superseded && &cells != &line.kinds[static_cast<size_t>(access.kind)].back()) continue;
    line.has_forgotten |= !is_superseded;
    kept = cell;
    break;
  }
  line.has_stores |= is_store(access.kind);
  if (line.has_stores && line.has_forgotten) is_order_free_ = false;
}

void MemoryRaces::report(const AccessLog& log, const AccessLog::Access& access, uint64_t address, const Cell& earlier,
                         AccessKind earlier_kind) {
  const Region* region = dispatch_.space->near(address);
  if (!reported_.emplace(access.instruction, region).second) return;
  const bool is_within = earlier.wave / kMaxWaves == log.order;
  const uint32_t other = earlier.instruction * 4;
  const std::string who =
      is_within ? "" : fmt::format(" of workgroup ({})", fmt::join(workgroups_[earlier.wave / kMaxWaves], ","));
  std::string message =
      fmt::format("{} byte {} of {}, and no {} orders that with wave {}{}, which {} it at {:#x}: {}",
                  verb_of(access.kind), address - region->base, region->name, is_within ? "barrier" : "hand-off",
                  earlier.wave % kMaxWaves, who, verb_of(earlier_kind), other, dispatch_.code->disassemble(other));
  observations_.push_back({log.order,
                           {.verdict = Verdict::Hazard,
                            .kind = FaultKind::Race,
                            .message = std::move(message),
                            .kernel = dispatch_.launch->code->name,
                            .address = access.instruction,
                            .instruction = dispatch_.code->disassemble(access.instruction),
                            .workgroup = log.workgroup,
                            .wave = access.wave,
                            .buffer = region->binding->id,
                            .byte_offset = static_cast<int64_t>(address - region->base),
                            .other_address = other}});
}

}  // namespace attest::executor
