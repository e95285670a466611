#include "attest/kernels/executor/sanitizers/lds_monitor.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "attest/kernels/executor/workgroup.hpp"

namespace attest::executor {
namespace {

constexpr const char* kReads = "reads";
constexpr const char* kTooSoon = ", and sooner than the load can arrive";

// Calls `visit(dword, bytes)` for each dword that an access touches, with a bit for each of its bytes.
template <class Visit>
ATTEST_INLINE void for_each_dword(uint32_t address, uint32_t bytes, Visit visit) {
  uint32_t dword = address / 4;
  for (uint32_t mask = ((1U << bytes) - 1) << address % 4; mask != 0; mask >>= 4) visit(dword++, mask & 0xF);
}

int64_t slots_since_barrier(const Wave& wave) {
  return wave.waits.margin_since(wave.waits.barrier_at, *wave.current).slots;
}

}  // namespace

// The tightest conflict of each kind that one instruction has.
class LdsMonitor::Conflicts {
 public:
  struct Conflict {
    const char* cause = nullptr;  // with a place for the other wave
    Margin margin;
    uint32_t dword = 0;
    uint32_t other_address = 0;
    int other_wave = 0;
    bool is_too_soon = false;
  };

  void add(FaultKind kind, const Conflict& conflict) {
    Conflict& worst = kind == FaultKind::Race ? race_ : missing_wait_;
    const auto rank = [](const Conflict& each) { return std::pair(!each.is_too_soon, each.margin.slots); };
    if (worst.cause == nullptr || rank(conflict) < rank(worst)) worst = conflict;
  }

  void add_write(const Cell& cell, uint32_t dword, Order order, Margin margin, bool is_too_soon = false) {
    const char* cause = "with no barrier after wave {}'s write";
    if (order == Order::StoreNotAwaited) cause = "although wave {} passed the barrier without waiting for its write";
    if (order == Order::LoadNotAwaited) cause = "before any s_waitcnt covers wave {}'s load into it";
    if (order == Order::StoreOvertaken) cause = "by a load, which can overtake wave {}'s own pending write";
    add(order >= Order::LoadNotAwaited ? FaultKind::MissingWait : FaultKind::Race,
        {cause, margin, dword, cell.write_address, cell.writer, is_too_soon});
  }

  void report(Wave& wave, const char* verb) const {
    for (const auto& [kind, found] : {std::pair(FaultKind::Race, race_), {FaultKind::MissingWait, missing_wait_}}) {
      if (found.cause == nullptr || !wave.group->is_tightest(wave, Verdict::Hazard, kind, found.margin)) continue;
      wave.group->report(
          wave, Verdict::Hazard, kind,
          fmt::format("{} LDS byte {} {}{}", verb, 4 * found.dword,
                      fmt::format(fmt::runtime(found.cause), found.other_wave), found.is_too_soon ? kTooSoon : ""),
          found.margin, found.other_address);
    }
  }

 private:
  Conflict race_;
  Conflict missing_wait_;
};

bool is_early_lds_read(const Diagnostic& diagnostic) {
  return diagnostic.kind == FaultKind::MissingWait && diagnostic.message.starts_with(kReads) &&
         diagnostic.message.find(kTooSoon) != std::string::npos;
}

void LdsMonitor::reset(uint32_t lds_bytes) {
  cells_.assign(lds_bytes / 4, {});
  progress_ = {};
  for (LdsReads& reads : reads_) reads.clear();
  phase_ = 1;
}

void LdsMonitor::settle(const Wave& wave) {
  const InOrderQueue& stores = wave.waits.lds;
  const InOrderQueue& loads = wave.waits.vector_memory;
  const bool ended = wave.state == Wave::State::Ended;
  Progress& progress = progress_[wave.index];
  progress.stores_issued = stores.issued();
  progress.stores_finished = ended ? stores.issued() : stores.finished();
  progress.loads_issued = loads.issued();
  progress.loads_finished = ended ? loads.issued() : loads.finished();
  progress.clock = wave.waits.clock;
  reads_[wave.index].forget_up_to(progress.stores_finished);
  progress.unawaited = reads_[wave.index];
}

ATTEST_INLINE LdsMonitor::Order LdsMonitor::order_after_write(const Wave& wave, const Cell& cell) const {
  const Progress& writer = progress_[cell.writer];
  const bool is_load = cell.how == LdsWrite::Load;
  if (cell.ticket <= (is_load ? writer.loads_finished : writer.stores_finished)) [[likely]] {
    return Order::Ordered;
  }
  if (cell.writer == wave.index) {
    return is_load && cell.ticket > wave.waits.vector_memory.finished() ? Order::LoadNotAwaited : Order::Ordered;
  }
  if (cell.ticket > (is_load ? writer.loads_issued : writer.stores_issued)) return Order::NoBarrier;
  return is_load ? Order::LoadNotAwaited : Order::StoreNotAwaited;
}

// Waves leave a barrier together, so two of them are compared by their distances from it.
Margin LdsMonitor::margin_after_write(const Wave& wave, const Cell& cell, Order order) const {
  const auto before_barrier = static_cast<int32_t>(progress_[cell.writer].clock - cell.written_at);
  return {std::max<int64_t>(before_barrier + slots_since_barrier(wave), 0),
          order != Order::NoBarrier && before_barrier > 0};
}

LaneMask LdsMonitor::read(Wave& wave, const LdsAccess& access) {
  const uint8_t index = wave.index;
  const uint16_t reader = 1 << index;
  const uint32_t read_address = wave.current->address;
  const uint16_t now = std::min<int64_t>(slots_since_barrier(wave) + 1, UINT16_MAX);
  const uint32_t phase = phase_;
  Cell* const cells = cells_.data();
  LaneMask early = 0;
  Conflicts conflicts;
  const uint32_t bytes = access.bytes;
  const auto with_this_read = [=](const Reads& before, uint32_t touched) {
    const bool fresh = before.phase != phase;
    // Only bytes that every reader has read are kept, so that no race is invented.
    const uint32_t kept = before.readers == reader ? before.bytes | touched : before.bytes & touched;
    return Reads{.phase = phase,
                 .address = read_address,
                 .at = now,
                 .other_at = before.last_reader != index ? before.at : before.other_at,
                 .readers = static_cast<uint16_t>(fresh ? reader : before.readers | reader),
                 .last_reader = index,
                 .bytes = static_cast<uint8_t>(fresh ? touched : kept)};
  };
  // The dwords of a lane mostly share their history, and then one answer serves for all. Returns the other lanes.
  const auto read_alike = [&]<int kDwords>() {
    const auto update = with_this_read;  // a copy, which no store to a cell can alias
    LaneMask unlike = 0;
    for (LaneMask lanes = access.lanes; lanes != 0; lanes &= lanes - 1) {
      const int lane = std::countr_zero(lanes);
      const uint32_t address = access.addresses[lane];
      Cell* const first = cells + address / 4;
      bool is_alike = address % 4 == 0 && order_after_write(wave, *first) == Order::Ordered;
      for (int i = 1; i < kDwords; ++i) is_alike &= first[i].has_history_of(*first);
      if (!is_alike) {
        unlike |= lane_bit(lane);
        continue;
      }
      const Reads after = update(first->reads, 0xF);
      for (int i = 0; i < kDwords; ++i) first[i].reads = after;
    }
    return unlike;
  };
  const LaneMask others = bytes == 16  ? read_alike.operator()<4>()
                          : bytes == 8 ? read_alike.operator()<2>()
                                       : access.lanes;
  for_each_lane(others, [&](int lane) {
    for_each_dword(access.addresses[lane], bytes, [&](uint32_t dword, uint32_t touched) {
      Cell& cell = cells[dword];
      const Order order = order_after_write(wave, cell);
      if (order != Order::Ordered && (cell.written_bytes & touched) != 0) [[unlikely]] {
        const Margin margin = margin_after_write(wave, cell, order);
        const bool is_too_soon = order == Order::LoadNotAwaited && margin.is_below(kVectorMemoryLatency);
        if (is_too_soon) early |= lane_bit(lane);
        conflicts.add_write(cell, dword, order, margin, is_too_soon);
      }
      cell.reads = with_this_read(cell.reads, touched);
    });
  });
  conflicts.report(wave, kReads);
  reads_[index].add(wave, access);
  return early;
}

// A load into LDS does not pass through the queue of the DS instructions, which are in order among themselves.
void LdsMonitor::check_overtaken_reads(Wave& wave, const LdsAccess& load) {
  Workgroup& group = *wave.group;
  reads_[wave.index].forget_up_to(wave.waits.lds.finished());
  if (const auto [read, byte] = reads_[wave.index].last_under(load); read != nullptr) {
    const Margin margin = wave.waits.margin_since(read->issued_at, *wave.current);
    if (!group.is_tightest(wave, Verdict::Fail, FaultKind::MissingWait, margin)) return;
    return group.report(
        wave, Verdict::Fail, FaultKind::MissingWait,
        fmt::format("a load changes LDS byte {} before any s_waitcnt covers this wave's read of it", byte), margin,
        read->address);
  }
  for (int other = 0; other < group.dispatch().waves(); ++other) {
    if (other == wave.index) continue;
    const auto [read, byte] = progress_[other].unawaited.last_under(load);
    if (read == nullptr) continue;
    const Margin margin{progress_[other].clock - read->issued_at + slots_since_barrier(wave), true};
    if (!group.is_tightest(wave, Verdict::Hazard, FaultKind::MissingWait, margin)) continue;
    group.report(wave, Verdict::Hazard, FaultKind::MissingWait,
                 fmt::format("a load changes LDS byte {} although wave {} passed the barrier without waiting for its "
                             "read of it",
                             byte, other),
                 margin, read->address);
  }
}

void LdsMonitor::write(Wave& wave, const LdsAccess& access, LdsWrite how) {
  if (how == LdsWrite::Load) check_overtaken_reads(wave, access);
  const uint32_t ticket = (how == LdsWrite::Load ? wave.waits.vector_memory : wave.waits.lds).issued();
  Conflicts conflicts;
  for_each_lane(access.lanes, [&](int lane) {
    for_each_dword(access.addresses[lane], access.bytes, [&](uint32_t dword, uint32_t touched) {
      Cell& cell = cells_[dword];
      const bool is_own = cell.writer == wave.index;
      const bool same_queue = cell.how == how && (how == LdsWrite::Atomic || is_own);
      if (!same_queue && (cell.written_bytes & touched) != 0) {
        const bool overtakes = how == LdsWrite::Load && is_own && cell.ticket > wave.waits.lds.finished();
        const Order order = overtakes ? Order::StoreOvertaken : order_after_write(wave, cell);
        if (order != Order::Ordered) conflicts.add_write(cell, dword, order, margin_after_write(wave, cell, order));
      }

      const uint32_t others = cell.reads.phase == phase_ ? cell.reads.readers & ~(1U << wave.index) : 0;
      if (others != 0 && (cell.reads.bytes & touched) != 0) {
        const int64_t read_at = cell.reads.last_reader == wave.index ? cell.reads.other_at : cell.reads.at;
        conflicts.add(FaultKind::Race, {"with no barrier after wave {} read it",
                                        {std::max<int64_t>(slots_since_barrier(wave) - read_at, 0)},
                                        dword,
                                        cell.reads.address,
                                        std::countr_zero(others)});
      }
      const bool continues = is_own && cell.ticket == ticket && cell.how == how;
      cell.written_bytes = touched | (continues ? cell.written_bytes : 0);
      cell.ticket = ticket;
      cell.write_address = wave.current->address;
      cell.written_at = static_cast<uint32_t>(wave.waits.clock);
      cell.writer = wave.index;
      cell.how = how;
    });
  });
  conflicts.report(wave, "writes");
}

}  // namespace attest::executor
