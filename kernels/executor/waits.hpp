// The memory operations that a wave has issued and not yet waited for.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "attest/kernels/executor/instruction.hpp"

namespace attest::executor {

struct PendingOperation {
  const Instruction* instruction = nullptr;
  Operand destination;  // none for a store
  LaneMask lanes = 0;
  uint64_t issued_at = 0;  // in instructions of its wave
};

// Operations that finish in the order of their issue. Only a wait is taken to finish one, however many follow it:
// AITER's 192/128 kernel was nondeterministic on gfx950 until it waited for an LDS read that 24 others followed, more
// than lgkmcnt can count. Operations that no longer fit the queue are forgotten.
class InOrderQueue {
 public:
  void push(const PendingOperation& operation) {
    operations_[issued_++ % operations_.size()] = operation;
    vector_groups_ |= operation.destination.vector_groups();
    if (issued_ - finished_ > operations_.size()) ++finished_;
  }
  void wait_until_at_most(uint32_t left);
  const PendingOperation* writer_of(const Operand& operand, LaneMask lanes) const;

  uint64_t vector_groups() const { return vector_groups_; }  // may hold too many
  uint32_t issued() const { return issued_; }
  uint32_t finished() const { return finished_; }
  void clear() { issued_ = finished_ = vector_groups_ = 0; }

 private:
  std::array<PendingOperation, 128> operations_;
  uint32_t issued_ = 0;
  uint32_t finished_ = 0;
  uint64_t vector_groups_ = 0;
};

// Data arrive at once in this executor. These records say when hardware would be sure to have them.
struct Waits {
  static constexpr uint32_t kMaxVmcnt = 63;
  static constexpr uint32_t kMaxLgkmcnt = 15;

  InOrderQueue vector_memory;
  InOrderQueue lds;
  // They share lgkmcnt with LDS but return in any order, so only lgkmcnt(0) covers one.
  std::vector<PendingOperation> scalar_loads;

  void add_scalar_load(const Instruction& instruction, uint64_t now);
  void wait(uint32_t vmcnt, uint32_t lgkmcnt);
  void clear();

  bool may_conflict(const Instruction& instruction) const {
    return ((vector_memory.vector_groups() | lds.vector_groups()) & instruction.vector_groups) != 0 ||
           !scalar_loads.empty();
  }
};

// Reports `missing-wait` if the instruction uses a register that a pending load will write.
void check_waits(Wave& wave, const Instruction& instruction);

}  // namespace attest::executor
