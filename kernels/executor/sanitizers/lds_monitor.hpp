// Watches a workgroup's LDS for accesses that no wait and no barrier puts in order.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

#include "attest/kernels/device.hpp"
#include "attest/kernels/executor/sanitizers/lds_reads.hpp"
#include "attest/kernels/executor/wave.hpp"

namespace attest::executor {

// Whether a diagnostic of the monitor is about a read of LDS that a load cannot yet have filled.
bool is_early_lds_read(const Diagnostic& diagnostic);

enum class LdsWrite : uint8_t {
  Store,
  Atomic,
  Load,  // from device memory straight into LDS; it counts in vmcnt
};

class LdsMonitor {
 public:
  void reset(uint32_t lds_bytes);

  // Both come after the instruction has joined its wait queue, and before it changes LDS. All lanes are in range.
  // `read` returns the lanes whose data a load cannot yet have delivered.
  LaneMask read(Wave& wave, const LdsAccess& access);
  void write(Wave& wave, const LdsAccess& access, LdsWrite how);

  // Called for every wave when a barrier opens, and then `begin_phase` once.
  void settle(const Wave& wave);
  void begin_phase() { ++phase_; }

 private:
  // Of a dword, since the last barrier.
  struct Reads {
    uint32_t phase = 0;
    uint32_t address = 0;
    uint16_t at = 0;        // in slots since the barrier
    uint16_t other_at = 0;  // of the last read by another wave than `last_reader`
    uint16_t readers = 0;
    uint8_t last_reader = 0;
    uint8_t bytes = 0;
  };

  // The last write to a dword, and its reads. It has no padding, so that it can be compared as bytes.
  struct Cell {
    Reads reads;
    uint32_t ticket = 0;  // the writer's place in its wait queue, from 1
    uint8_t writer = 0;
    LdsWrite how = LdsWrite::Store;
    uint16_t written_bytes = 0;
    uint32_t write_address = 0;
    uint32_t written_at = 0;  // the low bits of the writer's clock

    // As far as a read cares: the reads, and which write came last.
    bool has_history_of(const Cell& other) const {
      return std::memcmp(this, &other, offsetof(Cell, write_address)) == 0;
    }
  };

  // How far a wave had come at the last barrier.
  struct Progress {
    uint32_t stores_issued = 0;
    uint32_t stores_finished = 0;
    uint32_t loads_issued = 0;
    uint32_t loads_finished = 0;
    int64_t clock = 0;
    LdsReads unawaited;
  };

  enum class Order : uint8_t { Ordered, NoBarrier, StoreNotAwaited, LoadNotAwaited, StoreOvertaken };
  class Conflicts;

  Order order_after_write(const Wave& wave, const Cell& cell) const;
  Margin margin_after_write(const Wave& wave, const Cell& cell, Order order) const;
  void check_overtaken_reads(Wave& wave, const LdsAccess& load);

  std::vector<Cell> cells_;
  std::array<Progress, kMaxWaves> progress_;
  std::array<LdsReads, kMaxWaves> reads_;
  uint32_t phase_ = 0;
};

}  // namespace attest::executor
