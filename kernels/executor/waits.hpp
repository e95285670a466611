// The memory operations that a wave has issued and that nothing yet proves to be done.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "attest/kernels/executor/instruction.hpp"

namespace attest::executor {

// No load arrives in fewer issue slots than these. They are low estimates, not measurements.
inline constexpr int64_t kLdsLatency = 16;  // and that of scalar loads
inline constexpr int64_t kVectorMemoryLatency = 128;

// All that protects an instruction from an earlier one that it does not wait for.
struct Margin {
  int64_t slots = 0;  // of issue, between the two
  bool has_barrier = false;

  // A barrier waits for no counter, but it can take any time.
  bool is_below(int64_t latency) const { return !has_barrier && slots < latency; }
  std::string describe() const;  // such as "9 issue slots and a barrier"
};

struct PendingOperation {
  const Instruction* instruction = nullptr;
  Operand destination;  // none for a store
  LaneMask lanes = 0;
  int64_t issued_at = 0;  // on its wave's clock
};

// Operations that finish in the order of their issue.
class InOrderQueue {
 public:
  explicit InOrderQueue(uint32_t capacity) : capacity_(capacity) {}

  // A full counter stalls the next operation until the oldest has finished.
  void make_room() { finished_ += issued_ - finished_ == capacity_ ? 1 : 0; }
  void push(const PendingOperation& operation) {
    make_room();
    operations_[issued_++ % operations_.size()] = operation;
    const Operand& destination = operation.destination;
    vector_groups_ |= destination.vector_groups();
    for (int row = 0; row < destination.count; ++row) last_loads_[destination.index + row] = issued_;
  }
  void wait_until_at_most(uint32_t left);
  bool may_write(const Operand& operand) const {
    if ((operand.vector_groups() & vector_groups_) == 0) return false;
    for (int row = 0; row < operand.count; ++row) {
      if (last_loads_[operand.index + row] > finished_) return true;
    }
    return false;
  }
  const PendingOperation* last_writer_of(const Operand& operand, LaneMask lanes) const;

  uint64_t vector_groups() const { return vector_groups_; }  // may hold too many
  uint32_t issued() const { return issued_; }
  uint32_t finished() const { return finished_; }
  void clear() {
    issued_ = finished_ = vector_groups_ = 0;
    last_loads_ = {};
  }

 private:
  std::array<PendingOperation, 64> operations_;
  std::array<uint32_t, kVectorRegisters> last_loads_{};  // for each register, issued() after the last load into it
  uint32_t capacity_;
  uint32_t issued_ = 0;
  uint32_t finished_ = 0;
  uint64_t vector_groups_ = 0;
};

enum class Counter : uint8_t { Vm, Lgkm };

// Data arrive at once in this executor. These records say when hardware would be sure to have them.
struct Waits {
  static constexpr uint32_t kMaxVmcnt = 63;
  static constexpr uint32_t kMaxLgkmcnt = 15;

  // Only a count of 0 covers one: a scalar load, or a flat load on the counter to which its address does not lead.
  struct Unordered {
    PendingOperation load;
    Counter counter;
  };

  int64_t clock = 0;       // the issue slots before the next instruction; while one runs, its own included
  int64_t barrier_at = 0;  // the clock when the last barrier opened
  InOrderQueue vector_memory{kMaxVmcnt};
  InOrderQueue lds{kMaxLgkmcnt};
  std::vector<Unordered> unordered;

  void add_unordered(const Instruction& instruction, LaneMask lanes, Counter counter);
  void wait(uint32_t vmcnt, uint32_t lgkmcnt);
  void clear();

  // From an instruction of this wave to `current`, which is running.
  Margin margin_since(int64_t issued_at, const Instruction& current) const {
    return {clock - current.slots - issued_at, barrier_at > issued_at};
  }

  bool may_conflict(const Instruction& instruction) const {
    return ((vector_memory.vector_groups() | lds.vector_groups()) & instruction.vector_groups) != 0 ||
           !unordered.empty();
  }
};

// Reports `missing-wait` if the instruction uses a register that a pending load will write.
void check_waits(Wave& wave, const Instruction& instruction);

}  // namespace attest::executor
