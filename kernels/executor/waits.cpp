#include "attest/kernels/executor/waits.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "attest/kernels/executor/workgroup.hpp"

namespace attest::executor {
namespace {

// A load may target a register that an earlier load of its own queue will write, since it finishes later.
const PendingOperation* find_writer(const Waits& waits, const Operand& operand, LaneMask lanes, Unit ordered_after) {
  if (operand.kind == Operand::Kind::Scalar) {
    for (const PendingOperation& load : waits.scalar_loads) {
      if (load.destination.overlaps(operand)) return &load;
    }
  }
  const PendingOperation* writer = nullptr;
  if (ordered_after != Unit::VectorMemory) writer = waits.vector_memory.writer_of(operand, lanes);
  if (writer == nullptr && ordered_after != Unit::Lds) writer = waits.lds.writer_of(operand, lanes);
  return writer;
}

void report(Wave& wave, const PendingOperation& load, Verdict verdict, const char* use) {
  Workgroup& group = *wave.group;
  if (!group.is_new(wave, verdict, FaultKind::MissingWait)) return;
  const uint32_t address = load.instruction->address;
  group.report(
      wave, verdict, FaultKind::MissingWait,
      fmt::format("a register is {} before any s_waitcnt covers its load, issued {} instructions earlier at {:#x}: {}",
                  use, wave.executed - load.issued_at, address, group.dispatch().code->disassemble(address)));
}

}  // namespace

void InOrderQueue::wait_until_at_most(uint32_t left) {
  if (issued_ - finished_ > left) finished_ = issued_ - left;
  vector_groups_ = 0;
  for (uint32_t i = finished_; i != issued_; ++i) {
    vector_groups_ |= operations_[i % operations_.size()].destination.vector_groups();
  }
}

const PendingOperation* InOrderQueue::writer_of(const Operand& operand, LaneMask lanes) const {
  if ((operand.vector_groups() & vector_groups_) == 0) return nullptr;
  for (uint32_t i = finished_; i != issued_; ++i) {
    const PendingOperation& operation = operations_[i % operations_.size()];
    if (operation.destination.overlaps(operand) && (operation.lanes & lanes) != 0) return &operation;
  }
  return nullptr;
}

void Waits::add_scalar_load(const Instruction& instruction, uint64_t now) {
  const auto same = [&](const PendingOperation& load) { return load.instruction == &instruction; };
  if (std::none_of(scalar_loads.begin(), scalar_loads.end(), same)) {
    scalar_loads.push_back({&instruction, instruction.dst[0], kAllLanes, now});
  }
}

void Waits::wait(uint32_t vmcnt, uint32_t lgkmcnt) {
  if (vmcnt < kMaxVmcnt) vector_memory.wait_until_at_most(vmcnt);
  if (lgkmcnt < kMaxLgkmcnt) lds.wait_until_at_most(lgkmcnt);
  if (lgkmcnt == 0) scalar_loads.clear();
}

void Waits::clear() {
  vector_memory.clear();
  lds.clear();
  scalar_loads.clear();
}

void check_waits(Wave& wave, const Instruction& instruction) {
  const Unit unit = instruction.opcode->unit;
  const bool ignores_exec = unit == Unit::Matrix || unit == Unit::CrossLane;
  const LaneMask lanes = ignores_exec ? kAllLanes : wave.exec();
  for (const Operand& source : instruction.src) {
    if (const PendingOperation* load = find_writer(wave.waits, source, lanes, Unit::Control)) {
      return report(wave, *load, Verdict::Fail, "read");
    }
  }
  // Which of the two writes lasts is a matter of timing, but the value may never be used.
  for (const Operand& destination : instruction.dst) {
    if (const PendingOperation* load = find_writer(wave.waits, destination, lanes, unit)) {
      return report(wave, *load, Verdict::Hazard, "overwritten");
    }
  }
}

}  // namespace attest::executor
