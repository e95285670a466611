#include "attest/kernels/executor/sanitizers/lds_monitor.hpp"

#include <fmt/core.h>

#include <utility>

#include "attest/kernels/executor/workgroup.hpp"

namespace attest::executor {
namespace {

constexpr const char* kReads = "reads";

// Calls `visit(dword, bytes)` for each dword that an access touches, with a bit for each of its bytes.
template <class Visit>
ATTEST_INLINE void for_each_dword(uint32_t address, uint32_t bytes, Visit visit) {
  uint32_t dword = address / 4;
  for (uint32_t mask = ((1U << bytes) - 1) << address % 4; mask != 0; mask >>= 4) visit(dword++, mask & 0xF);
}

std::string describe(const Wave& wave, uint32_t address) {
  return fmt::format("at {:#x}: {}", address, wave.group->dispatch().code->disassemble(address));
}

}  // namespace

bool is_early_lds_read(const Diagnostic& diagnostic) {
  return diagnostic.kind == FaultKind::MissingWait && diagnostic.message.starts_with(kReads);
}

void LdsMonitor::reset(uint32_t lds_bytes) {
  cells_.assign(lds_bytes / 4, {});
  progress_ = {};
  phase_ = 1;
}

void LdsMonitor::settle(const Wave& wave) {
  const InOrderQueue& stores = wave.waits.lds;
  const InOrderQueue& loads = wave.waits.vector_memory;
  const bool ended = wave.state == Wave::State::Ended;
  progress_[wave.index] = {stores.issued(), ended ? stores.issued() : stores.finished(), loads.issued(),
                           ended ? loads.issued() : loads.finished()};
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

void LdsMonitor::report_write(Wave& wave, const Cell& cell, Order order, const char* verb, uint32_t address) {
  const FaultKind kind = order == Order::LoadNotAwaited ? FaultKind::MissingWait : FaultKind::Race;
  if (!wave.group->is_new(wave, Verdict::Hazard, kind)) return;
  std::string cause = "with no barrier after wave {}'s write";
  if (order == Order::StoreNotAwaited) cause = "although wave {} passed the barrier without waiting for its write";
  if (order == Order::LoadNotAwaited) cause = "before any s_waitcnt covers wave {}'s load into it";
  wave.group->report(wave, Verdict::Hazard, kind,
                     fmt::format("{} LDS byte {} {} {}", verb, address, fmt::format(fmt::runtime(cause), cell.writer),
                                 describe(wave, cell.write_address)));
}

LaneMask LdsMonitor::read(Wave& wave, const Row& addresses, LaneMask lanes, uint32_t bytes) {
  const uint16_t reader = 1 << wave.index;
  const uint32_t read_address = wave.current->address;
  const uint32_t phase = phase_;
  Cell* const cells = cells_.data();
  LaneMask early = 0;
  Order reported = Order::Ordered;
  for_each_lane(lanes, [&](int lane) {
    for_each_dword(addresses[lane], bytes, [&](uint32_t dword, uint32_t touched) {
      Cell& cell = cells[dword];
      const Order order = order_after_write(wave, cell);
      if (order != Order::Ordered && (cell.written_bytes & touched) != 0) [[unlikely]] {
        if (order == Order::LoadNotAwaited) early |= lane_bit(lane);
        if (std::exchange(reported, order) != order) report_write(wave, cell, order, kReads, 4 * dword);
      }
      const bool fresh = cell.read_phase != phase;
      // Only bytes that every reader has read are kept, so that no race is invented.
      cell.read_bytes =
          fresh ? touched : (cell.readers == reader ? cell.read_bytes | touched : cell.read_bytes & touched);
      cell.readers = fresh ? reader : cell.readers | reader;
      cell.read_phase = phase;
      cell.read_address = read_address;
    });
  });
  return early;
}

void LdsMonitor::write(Wave& wave, const Row& addresses, LaneMask lanes, uint32_t bytes, LdsWrite how) {
  const uint32_t ticket = (how == LdsWrite::Load ? wave.waits.vector_memory : wave.waits.lds).issued();
  bool reported = false;
  for_each_lane(lanes, [&](int lane) {
    for_each_dword(addresses[lane], bytes, [&](uint32_t dword, uint32_t touched) {
      Cell& cell = cells_[dword];
      const bool same_queue = cell.how == how && (how == LdsWrite::Atomic || cell.writer == wave.index);
      const Order order =
          same_queue || (cell.written_bytes & touched) == 0 ? Order::Ordered : order_after_write(wave, cell);
      if (order != Order::Ordered && !std::exchange(reported, true))
        report_write(wave, cell, order, "writes", 4 * dword);

      const uint32_t others = cell.read_phase == phase_ ? cell.readers & ~(1U << wave.index) : 0;
      if (others != 0 && (cell.read_bytes & touched) != 0 && !std::exchange(reported, true) &&
          wave.group->is_new(wave, Verdict::Hazard, FaultKind::Race)) {
        wave.group->report(wave, Verdict::Hazard, FaultKind::Race,
                           fmt::format("writes LDS byte {} with no barrier after wave {} read it; it was last read {}",
                                       4 * dword, std::countr_zero(others), describe(wave, cell.read_address)));
      }
      const bool continues = cell.writer == wave.index && cell.ticket == ticket && cell.how == how;
      cell.written_bytes = touched | (continues ? cell.written_bytes : 0);
      cell.ticket = ticket;
      cell.write_address = wave.current->address;
      cell.writer = wave.index;
      cell.how = how;
    });
  });
}

}  // namespace attest::executor
