#include "attest/kernels/executor/sanitizers/lds_monitor.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "attest/kernels/executor/workgroup.hpp"

namespace attest::executor {
namespace {

constexpr const char* kReads = "reads";
constexpr const char* kTooSoon = ", and sooner than the load can arrive";

// Beyond so many, a list is gone through at once.
constexpr size_t kMostListed = 512;

// Calls `visit(dword, bytes)` for each dword that a lane touches, with a bit for each of its bytes.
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

  void add_write(const Stamp& write, uint32_t dword, Order order, Margin margin, bool is_too_soon = false) {
    const char* cause = "with no barrier after wave {}'s write";
    if (order == Order::StoreNotAwaited) cause = "although wave {} passed the barrier without waiting for its write";
    if (order == Order::LoadNotAwaited) cause = "before any s_waitcnt covers wave {}'s load into it";
    if (order == Order::StoreOvertaken) cause = "by a load, which can overtake wave {}'s own pending write";
    add(order >= Order::LoadNotAwaited ? FaultKind::MissingWait : FaultKind::Race,
        {cause, margin, dword, write.address, write.writer, is_too_soon});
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
  lds_bytes_ = lds_bytes;
  cells_.clear();
  open_writes_.clear();
  progress_ = {};
  for (LdsReads& reads : reads_) reads.clear();
  phase_ = 0;
  begin_phase();
}

void LdsMonitor::begin_phase() {
  ++phase_;
  listed_reads_.clear();
  read_ranges_.clear();
  written_ranges_.clear();
  std::erase_if(open_writes_, [&](const OpenWrite& write) { return is_finished(write.stamp); });
  int kept = 0;
  for (OpenWrite& write : open_writes_) {
    written_ranges_.add(write.range);
    if (write.listed < 0) continue;
    listed_writes_[kept] = listed_writes_[write.listed];
    write.listed = kept++;
  }
  listed_writes_.resize(kept);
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

ATTEST_INLINE bool LdsMonitor::is_finished(const Stamp& write) const {
  const Progress& writer = progress_[write.writer];
  return write.ticket <= (write.how == LdsWrite::Load ? writer.loads_finished : writer.stores_finished);
}

ATTEST_INLINE LdsMonitor::Order LdsMonitor::order_after_write(const Wave& wave, const Stamp& write) const {
  if (is_finished(write)) [[likely]] {
    return Order::Ordered;
  }
  const Progress& writer = progress_[write.writer];
  const bool is_load = write.how == LdsWrite::Load;
  if (write.writer == wave.index) {
    return is_load && write.ticket > wave.waits.vector_memory.finished() ? Order::LoadNotAwaited : Order::Ordered;
  }
  if (write.ticket > (is_load ? writer.loads_issued : writer.stores_issued)) return Order::NoBarrier;
  return is_load ? Order::LoadNotAwaited : Order::StoreNotAwaited;
}

// Waves leave a barrier together, so two of them are compared by their distances from it.
Margin LdsMonitor::margin_after_write(const Wave& wave, const Stamp& write, Order order) const {
  const auto before_barrier = static_cast<int32_t>(progress_[write.writer].clock - write.at);
  return {std::max<int64_t>(before_barrier + slots_since_barrier(wave), 0),
          order != Order::NoBarrier && before_barrier > 0};
}

LdsMonitor::Cell* LdsMonitor::cells() {
  cells_.resize(lds_bytes_ / 4);
  return cells_.data();
}

void LdsMonitor::record_reads() {
  Cell* const all = cells();
  const uint32_t phase = phase_;
  for (const auto& [access, address, at, index] : listed_reads_) {
    const uint16_t reader = 1 << index;
    for_each_lane(access.lanes, [&](int lane) {
      for_each_dword(access.addresses[lane], access.bytes, [&](uint32_t dword, uint32_t touched) {
        Reads& reads = all[dword].reads;
        const bool fresh = reads.phase != phase;
        // Only bytes that every reader has read are kept, so that no race is invented.
        const uint32_t kept = reads.readers == reader ? reads.bytes | touched : reads.bytes & touched;
        reads = {.phase = phase,
                 .address = address,
                 .at = at,
                 .other_at = reads.last_reader != index ? reads.at : reads.other_at,
                 .readers = static_cast<uint16_t>(fresh ? reader : reads.readers | reader),
                 .last_reader = index,
                 .bytes = static_cast<uint8_t>(fresh ? touched : kept)};
      });
    });
  }
  listed_reads_.clear();
}

void LdsMonitor::record(const LdsAccess& access, const OpenWrite& write) {
  Cell* const all = cells();
  const Stamp stamp = write.stamp;
  const uint32_t phase = write.phase;
  const uint16_t writer = 1 << stamp.writer;
  for_each_lane(access.lanes, [&](int lane) {
    const bool changes = has_lane(write.changing, lane);
    for_each_dword(access.addresses[lane], access.bytes, [&](uint32_t dword, uint32_t touched) {
      Cell& cell = all[dword];
      if (cell.writers.phase != phase) cell.writers = {phase};
      cell.writers.all |= writer;
      if (!changes) return;
      cell.writers.changing |= writer;
      const bool continues =
          cell.write.writer == stamp.writer && cell.write.ticket == stamp.ticket && cell.write.how == stamp.how;
      const uint16_t bytes = touched | (continues ? cell.write.bytes : 0);
      cell.write = stamp;
      cell.write.bytes = bytes;
    });
  });
}

bool LdsMonitor::record_writes_in(const LdsRange& range) {
  if (!written_ranges_.overlap(range)) return false;
  bool is_met = false;
  for (OpenWrite& write : open_writes_) {
    if (!write.range.overlaps(range)) continue;
    is_met = true;
    if (write.listed >= 0) record(listed_writes_[std::exchange(write.listed, -1)], write);
  }
  return is_met;
}

// A kernel without barriers would list writes for ever. The last of each queue stands for all of that queue.
void LdsMonitor::merge_open_writes() {
  record_writes_in({0, lds_bytes_});
  listed_writes_.clear();
  std::array<std::optional<OpenWrite>, size_t{2} * kMaxWaves> merged;
  for (OpenWrite write : open_writes_) {
    auto& last = merged[2 * write.stamp.writer + (write.stamp.how == LdsWrite::Load ? 1 : 0)];
    if (last) write.range = write.range.joined(last->range);
    last = write;
  }
  open_writes_.clear();
  for (const auto& write : merged) {
    if (!write) continue;
    open_writes_.push_back(*write);
    written_ranges_.add(write->range);
  }
}

LaneMask LdsMonitor::check_read(Wave& wave, const LdsAccess& access) {
  const Cell* const all = cells();
  const uint32_t other_waves = ~(1U << wave.index);
  LaneMask early = 0;
  Conflicts conflicts;
  for_each_lane(access.lanes, [&](int lane) {
    for_each_dword(access.addresses[lane], access.bytes, [&](uint32_t dword, uint32_t touched) {
      const Cell& cell = all[dword];
      if (cell.writers.phase == phase_ && (cell.writers.changing & other_waves) != 0) is_order_free_ = false;
      const Order order = order_after_write(wave, cell.write);
      if (order == Order::Ordered || (cell.write.bytes & touched) == 0) [[likely]]
        return;
      const Margin margin = margin_after_write(wave, cell.write, order);
      const bool is_too_soon = order == Order::LoadNotAwaited && margin.is_below(kVectorMemoryLatency);
      if (is_too_soon) early |= lane_bit(lane);
      conflicts.add_write(cell.write, dword, order, margin, is_too_soon);
    });
  });
  conflicts.report(wave, kReads);
  return early;
}

LaneMask LdsMonitor::read(Wave& wave, const LdsAccess& access) {
  const LaneMask early = record_writes_in(access.range) ? check_read(wave, access) : 0;
  if (listed_reads_.size() == kMostListed) record_reads();
  const auto now = static_cast<uint16_t>(std::min<int64_t>(slots_since_barrier(wave) + 1, UINT16_MAX));
  listed_reads_.emplace_back(access, wave.current->address, now, static_cast<uint8_t>(wave.index));
  read_ranges_.add(access.range);
  reads_[wave.index].add(wave, access);
  return early;
}

// A load into LDS does not pass through the queue of the DS instructions, which are in order among themselves.
void LdsMonitor::check_overtaken_reads(Wave& wave, const LdsAccess& load, LaneMask changing) {
  Workgroup& group = *wave.group;
  reads_[wave.index].forget_up_to(wave.waits.lds.finished());
  if (const auto [read, byte] = reads_[wave.index].last_under(load, changing); read != nullptr) {
    const Margin margin = wave.waits.margin_since(read->issued_at, *wave.current);
    if (!group.is_tightest(wave, Verdict::Fail, FaultKind::MissingWait, margin)) return;
    return group.report(
        wave, Verdict::Fail, FaultKind::MissingWait,
        fmt::format("a load changes LDS byte {} before any s_waitcnt covers this wave's read of it", byte), margin,
        read->address);
  }
  for (int other = 0; other < group.dispatch().waves(); ++other) {
    if (other == wave.index) continue;
    const auto [read, byte] = progress_[other].unawaited.last_under(load, changing);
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

void LdsMonitor::check_write(Wave& wave, const LdsAccess& access, LaneMask changing, LdsWrite how) {
  const Cell* const all = cells();
  const uint32_t other_waves = ~(1U << wave.index);
  Conflicts conflicts;
  for_each_lane(access.lanes, [&](int lane) {
    for_each_dword(access.addresses[lane], access.bytes, [&](uint32_t dword, uint32_t touched) {
      const auto& [reads, write, writers] = all[dword];
      const bool changes = has_lane(changing, lane);
      const uint32_t readers = reads.phase == phase_ ? reads.readers & other_waves : 0;
      const uint32_t rivals = writers.phase != phase_ ? 0 : (changes ? writers.all : writers.changing);
      if ((rivals & other_waves) != 0 || (changes && readers != 0)) is_order_free_ = false;
      if (!changes) return;

      const bool is_own = write.writer == wave.index;
      const bool same_queue = write.how == how && (how == LdsWrite::Atomic || is_own);
      if (!same_queue && (write.bytes & touched) != 0) {
        const bool overtakes = how == LdsWrite::Load && is_own && write.ticket > wave.waits.lds.finished();
        const Order order = overtakes ? Order::StoreOvertaken : order_after_write(wave, write);
        if (order != Order::Ordered) conflicts.add_write(write, dword, order, margin_after_write(wave, write, order));
      }
      if (readers != 0 && (reads.bytes & touched) != 0) {
        const int64_t read_at = reads.last_reader == wave.index ? reads.other_at : reads.at;
        conflicts.add(FaultKind::Race, {"with no barrier after wave {} read it",
                                        {std::max<int64_t>(slots_since_barrier(wave) - read_at, 0)},
                                        dword,
                                        reads.address,
                                        std::countr_zero(readers)});
      }
    });
  });
  conflicts.report(wave, "writes");
}

void LdsMonitor::write(Wave& wave, const LdsAccess& access, LaneMask changing, LdsWrite how) {
  if (how == LdsWrite::Load) check_overtaken_reads(wave, access, changing);
  if (open_writes_.size() == kMostListed) merge_open_writes();
  const Stamp stamp{.ticket = (how == LdsWrite::Load ? wave.waits.vector_memory : wave.waits.lds).issued(),
                    .address = wave.current->address,
                    .at = static_cast<uint32_t>(wave.waits.clock),
                    .writer = static_cast<uint8_t>(wave.index),
                    .how = how};
  OpenWrite write{access.range, stamp, phase_, changing};
  const bool meets_reads = read_ranges_.overlap(access.range);
  if (meets_reads) record_reads();
  if (record_writes_in(access.range) || meets_reads) {
    check_write(wave, access, changing, how);
    record(access, write);
  } else {
    write.listed = static_cast<int>(listed_writes_.size());
    listed_writes_.push_back(access);
  }
  open_writes_.push_back(write);
  written_ranges_.add(access.range);
}

}  // namespace attest::executor
