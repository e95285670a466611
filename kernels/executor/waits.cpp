#include "attest/kernels/executor/waits.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "attest/kernels/executor/workgroup.hpp"

namespace attest::executor {
namespace {

// The worst of an instruction's uses of registers that are still being loaded.
class EarlyUse {
 public:
  EarlyUse(Wave& wave, const Instruction& instruction) : wave_(wave), instruction_(instruction) {
    const Unit unit = instruction.opcode->unit;
    lanes_ = unit == Unit::Matrix || unit == Unit::CrossLane ? kAllLanes : wave.exec();
  }

  void consider(const Operand& operand, bool is_read) {
    if (!operand.is_register()) return;
    const Waits& waits = wave_.waits;
    for (const auto& [load, counter] : waits.unordered) {
      if (!load.destination.overlaps(operand) || (operand.is_vector() && (load.lanes & lanes_) == 0)) continue;
      // A flat load's data come by its other counter, whose queue has the say on whether they can be there.
      add(&load, is_read, operand.is_vector() ? 0 : kLdsLatency);
    }
    // A load may target a register that an earlier load of its own queue will write, since it finishes later.
    const Unit own = is_read ? Unit::Control : instruction_.opcode->unit;
    if (own != Unit::VectorMemory) {
      add(waits.vector_memory.last_writer_of(operand, lanes_), is_read, kVectorMemoryLatency);
    }
    if (own != Unit::Lds) add(waits.lds.last_writer_of(operand, lanes_), is_read, kLdsLatency);
  }

  void report() const {
    Workgroup& group = *wave_.group;
    if (load_ == nullptr || !group.is_tightest(wave_, verdict_, FaultKind::MissingWait, margin_)) return;
    group.report(
        wave_, verdict_, FaultKind::MissingWait,
        fmt::format("a register is {} before any s_waitcnt covers its load{}", is_read_ ? "read" : "overwritten",
                    verdict_ == Verdict::Fail ? ", and sooner than the load can arrive" : ""),
        margin_, load_->instruction->address);
  }

 private:
  // Which of two writes lasts is a matter of timing, but the value may never be used, so only a read can fail.
  void add(const PendingOperation* load, bool is_read, int64_t latency) {
    if (load == nullptr) return;
    const Margin margin = wave_.waits.margin_since(load->issued_at, instruction_);
    const Verdict verdict = is_read && margin.is_below(latency) ? Verdict::Fail : Verdict::Hazard;
    if (load_ != nullptr && std::pair(verdict_, margin_.slots) <= std::pair(verdict, margin.slots)) return;
    load_ = load;
    verdict_ = verdict;
    margin_ = margin;
    is_read_ = is_read;
  }

  Wave& wave_;
  const Instruction& instruction_;
  LaneMask lanes_;
  const PendingOperation* load_ = nullptr;
  Verdict verdict_ = Verdict::Hazard;
  Margin margin_;
  bool is_read_ = false;
};

}  // namespace

std::string Margin::describe() const {
  return fmt::format("{} issue slot{}{}", slots, slots == 1 ? "" : "s", has_barrier ? " and a barrier" : "");
}

void InOrderQueue::wait_until_at_most(uint32_t left) {
  if (issued_ - finished_ > left) finished_ = issued_ - left;
  vector_groups_ = 0;
  for (uint32_t i = finished_; i != issued_; ++i) {
    vector_groups_ |= operations_[i % operations_.size()].destination.vector_groups();
  }
}

const PendingOperation* InOrderQueue::last_writer_of(const Operand& operand, LaneMask lanes) const {
  if (!may_write(operand)) return nullptr;
  for (uint32_t i = issued_; i != finished_; --i) {
    const PendingOperation& operation = operations_[(i - 1) % operations_.size()];
    if (operation.destination.overlaps(operand) && (operation.lanes & lanes) != 0) return &operation;
  }
  return nullptr;
}

void Waits::add_unordered(const Instruction& instruction, LaneMask lanes, Counter counter) {
  for (Unordered& earlier : unordered) {
    if (earlier.load.instruction != &instruction || earlier.counter != counter) continue;
    earlier.load.lanes |= lanes;
    earlier.load.issued_at = clock;
    return;
  }
  unordered.push_back({{&instruction, instruction.dst[0], lanes, clock}, counter});
}

void Waits::wait(uint32_t vmcnt, uint32_t lgkmcnt) {
  if (vmcnt < kMaxVmcnt) vector_memory.wait_until_at_most(vmcnt);
  if (lgkmcnt < kMaxLgkmcnt) lds.wait_until_at_most(lgkmcnt);
  std::erase_if(unordered, [&](const Unordered& each) { return (each.counter == Counter::Vm ? vmcnt : lgkmcnt) == 0; });
}

void Waits::clear() {
  clock = barrier_at = 0;
  vector_memory.clear();
  lds.clear();
  unordered.clear();
}

void check_waits(Wave& wave, const Instruction& instruction) {
  if (instruction.opcode->unit == Unit::Lds) wave.waits.lds.make_room();
  if (instruction.opcode->unit == Unit::VectorMemory) wave.waits.vector_memory.make_room();
  const Waits& waits = wave.waits;
  const auto is_awaited = [&](const Operand& operand) {
    return operand.is_vector() && (waits.vector_memory.may_write(operand) || waits.lds.may_write(operand));
  };
  if (waits.unordered.empty() && std::ranges::none_of(instruction.src, is_awaited) &&
      std::ranges::none_of(instruction.dst, is_awaited)) {
    return;
  }
  EarlyUse use(wave, instruction);
  for (const Operand& source : instruction.src) use.consider(source, true);
  for (const Operand& destination : instruction.dst) use.consider(destination, false);
  use.report();
}

}  // namespace attest::executor
