// Watches a workgroup's LDS for accesses that no wait and no barrier puts in order.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "attest/kernels/device.hpp"
#include "attest/kernels/executor/wave.hpp"

namespace attest::executor {

// Whether a diagnostic of the monitor is about a read of LDS whose load was pending.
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
  // `read` returns the lanes whose data a pending load has yet to deliver.
  LaneMask read(Wave& wave, const Row& addresses, LaneMask lanes, uint32_t bytes);
  void write(Wave& wave, const Row& addresses, LaneMask lanes, uint32_t bytes, LdsWrite how);

  // Called for every wave when a barrier opens, and then `begin_phase` once.
  void settle(const Wave& wave);
  void begin_phase() { ++phase_; }

 private:
  // The last write to a dword, and the reads since the last barrier.
  struct Cell {
    uint32_t ticket = 0;  // the writer's place in its wait queue, from 1
    uint32_t write_address = 0;
    uint32_t read_phase = 0;
    uint32_t read_address = 0;
    uint16_t readers = 0;
    uint8_t read_bytes = 0;
    uint8_t written_bytes = 0;
    uint8_t writer = 0;
    LdsWrite how = LdsWrite::Store;
  };

  // How far a wave's queues had come at the last barrier.
  struct Progress {
    uint32_t stores_issued = 0;
    uint32_t stores_finished = 0;
    uint32_t loads_issued = 0;
    uint32_t loads_finished = 0;
  };

  enum class Order { Ordered, NoBarrier, StoreNotAwaited, LoadNotAwaited };

  Order order_after_write(const Wave& wave, const Cell& cell) const;
  static void report_write(Wave& wave, const Cell& cell, Order order, const char* verb, uint32_t address);

  std::vector<Cell> cells_;
  std::array<Progress, kMaxWaves> progress_;
  uint32_t phase_ = 0;
};

}  // namespace attest::executor
