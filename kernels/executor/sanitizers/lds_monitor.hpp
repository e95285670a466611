// Watches a workgroup's LDS for accesses that no wait and no barrier puts in order.
//
// Its records are kept for each dword, which is costly. An access whose range meets that of no other in flight can
// conflict with nothing, so it is only listed, and reaches the records if a later one does meet it.
#pragma once

#include <array>
#include <cstdint>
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
  void begin_launch() { is_order_free_ = true; }
  void reset(uint32_t lds_bytes);

  // Both come after the instruction has joined its wait queue, and before it changes LDS. All lanes are in range.
  // `read` returns the lanes whose data a load cannot yet have delivered.
  LaneMask read(Wave& wave, const LdsAccess& access);
  // A write of what is already there cannot be told from no write, so only the `changing` lanes can race.
  void write(Wave& wave, const LdsAccess& access, LaneMask changing, LdsWrite how);

  // Called for every wave when a barrier opens, and then `begin_phase` once.
  void settle(const Wave& wave);
  void begin_phase();

  // Whether, between any two barriers of the launch, no wave has touched a dword that another has changed.
  bool is_order_free() const { return is_order_free_; }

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

  // What the last write to a dword left, or one that is listed will leave.
  struct Stamp {
    uint32_t ticket = 0;  // the writer's place in its wait queue, from 1
    uint32_t address = 0;
    uint32_t at = 0;  // the low bits of the writer's clock
    uint8_t writer = 0;
    LdsWrite how = LdsWrite::Store;
    uint16_t bytes = 0;
  };

  // The waves that have written a dword since the last barrier.
  struct Writers {
    uint32_t phase = 0;
    uint16_t all = 0;
    uint16_t changing = 0;
  };

  struct Cell {
    Reads reads;
    Stamp write;
    Writers writers;
  };

  struct ListedRead {
    LdsAccess access;
    uint32_t address = 0;
    uint16_t at = 0;
    uint8_t reader = 0;
  };

  // One that the last barrier has not put in order with every wave.
  struct OpenWrite {
    LdsRange range;
    Stamp stamp;
    uint32_t phase = 0;
    LaneMask changing = 0;
    int listed = -1;  // its place in listed_writes_, until it reaches the records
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

  Order order_after_write(const Wave& wave, const Stamp& write) const;
  Margin margin_after_write(const Wave& wave, const Stamp& write, Order order) const;
  bool is_finished(const Stamp& write) const;
  LaneMask check_read(Wave& wave, const LdsAccess& access);
  void check_write(Wave& wave, const LdsAccess& access, LaneMask changing, LdsWrite how);
  void check_overtaken_reads(Wave& wave, const LdsAccess& load, LaneMask changing);

  Cell* cells();
  void record_reads();
  bool record_writes_in(const LdsRange& range);  // true if there are open ones
  void record(const LdsAccess& access, const OpenWrite& write);
  void merge_open_writes();

  uint32_t lds_bytes_ = 0;
  std::vector<Cell> cells_;  // empty until a workgroup needs them
  std::array<Progress, kMaxWaves> progress_;
  std::array<LdsReads, kMaxWaves> reads_;
  uint32_t phase_ = 0;
  bool is_order_free_ = true;

  std::vector<ListedRead> listed_reads_;  // of this phase, in order
  LdsRanges read_ranges_;                 // of all reads of this phase
  std::vector<OpenWrite> open_writes_;
  std::vector<LdsAccess> listed_writes_;
  LdsRanges written_ranges_;  // of the open writes
};

}  // namespace attest::executor
