// Branches, waits, barriers and the mode register.
#include <fmt/core.h>

#include "attest/kernels/executor/isa/opcodes.hpp"
#include "attest/kernels/executor/workgroup.hpp"

namespace attest::executor {
namespace {

void do_nothing(Wave& /*wave*/, const Instruction& /*instruction*/) {}

void end_program(Wave& wave, const Instruction& /*instruction*/) { wave.state = Wave::State::Ended; }

void enter_barrier(Wave& wave, const Instruction& /*instruction*/) { wave.state = Wave::State::AtBarrier; }

void trap(Wave& /*wave*/, const Instruction& /*instruction*/) {
  throw Stop{Verdict::Fail, FaultKind::Crash, "the kernel trapped"};
}

void wait_for_counters(Wave& wave, const Instruction& instruction) {
  const uint32_t bits = instruction.immediate;
  wave.waits.wait((bits & 0xF) | (bits >> 14 << 4), bits >> 8 & 0xF);
}

template <class Condition>
Opcode& add_branch(OpcodeTable& table, std::string_view name, Condition /*condition*/) {
  const auto run = [](Wave& wave, const Instruction& instruction) {
    if (Condition{}(wave)) wave.next += instruction.offset;
  };
  return add_opcode(table, name, Unit::Control, Handler::same(run), 0).with(kRawImmediate | kBranches);
}

void get_program_counter(Wave& wave, const Instruction& instruction) {
  wave.write(instruction.dst[0], wave.group->dispatch().code_base + instruction.address + instruction.size);
}

void jump(Wave& wave, const Instruction& instruction) {
  const uint64_t target = wave.read64(instruction.src[0]);
  wave.next = wave.program->find(target - wave.group->dispatch().code_base);
  if (wave.next == nullptr) {
    throw Stop{Verdict::Fail, FaultKind::Crash, fmt::format("jumps to {:#x}, where no instruction starts", target)};
  }
}

void call(Wave& wave, const Instruction& instruction) {
  jump(wave, instruction);
  get_program_counter(wave, instruction);
}

// Compilers switch fp32 denormals on around a division. No other field of any hardware register is modelled.
void set_register(Wave& wave, const Instruction& instruction) {
  constexpr uint32_t kFp32DenormalField = 1 | 4 << 6 | 1 << 11;  // hwreg(HW_REG_MODE, 4, 2)
  const uint32_t mode = wave.read32(instruction.src[0]) & 3;
  if (instruction.immediate != kFp32DenormalField || mode % 3 != 0) stop_unmodelled("this hardware register setting");
  wave.flushes_fp32 = mode == 0;
  HostFloatMode::set(wave.flushes_fp32);
}

}  // namespace

void add_control_opcodes(OpcodeTable& table) {
  const auto add = [&](std::string_view name, Handler::Function run, int sources = 0) -> Opcode& {
    return add_opcode(table, name, Unit::Control, Handler::same(run), sources);
  };
  // Time is not modelled, so neither are hints about it.
  for (const char* name : {"s_nop", "v_nop", "s_sleep", "s_setprio", "s_icache_inv", "s_dcache_inv", "s_dcache_wb"}) {
    add(name, do_nothing).with(kRawImmediate);
  }
  add("s_endpgm", end_program).with(kRawImmediate | kEndsFlow);
  add("s_trap", trap).with(kRawImmediate | kEndsFlow);
  add("s_barrier", enter_barrier);
  add("s_waitcnt", wait_for_counters).with(kRawImmediate);
  add("s_getpc_b64", get_program_counter);
  add("s_setpc_b64", jump, 1).with(kEndsFlow);
  add("s_swappc_b64", call, 1);
  add("s_setreg_b32", set_register, 1).with(kRawImmediate);
  add("s_setreg_imm32_b32", set_register, 1).with(kRawImmediate);

  add_branch(table, "s_branch", [](const Wave& /*wave*/) { return true; }).with(kEndsFlow);
  add_branch(table, "s_cbranch_scc0", [](const Wave& wave) { return !wave.scc; });
  add_branch(table, "s_cbranch_scc1", [](const Wave& wave) { return wave.scc; });
  add_branch(table, "s_cbranch_vccz", [](const Wave& wave) { return wave.vcc() == 0; }).with(kReadsVcc);
  add_branch(table, "s_cbranch_vccnz", [](const Wave& wave) { return wave.vcc() != 0; }).with(kReadsVcc);
  add_branch(table, "s_cbranch_execz", [](const Wave& wave) { return wave.exec() == 0; });
  add_branch(table, "s_cbranch_execnz", [](const Wave& wave) { return wave.exec() != 0; });
}

}  // namespace attest::executor
