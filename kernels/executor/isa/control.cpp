// Branches, waits, barriers and the mode register.
#include <fmt/format.h>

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

// Compilers switch fp32 denormals on around a division, and saturation on before a conversion to fp8. The rest of
// MODE's low byte may be written only with what it holds: rounding to nearest, and fp16 and fp64 denormals kept.
void set_register(Wave& wave, const Instruction& instruction) {
  constexpr uint32_t kModeRegister = 1;
  constexpr uint32_t kFp32Denormals = 3 << 4;
  constexpr uint32_t kOtherDenormals = 3 << 6;
  constexpr uint32_t kFp16Overflow = 1 << 23;
  const uint32_t id = instruction.immediate & 0x3F;
  const uint32_t offset = instruction.immediate >> 6 & 0x1F;
  const uint32_t size = (instruction.immediate >> 11) + 1;
  const uint32_t field = ~0U >> (32 - size) << offset;
  const uint32_t value = wave.read32(instruction.src[0]) << offset & field;
  const uint32_t old =
      kOtherDenormals | (wave.flushes_fp32 ? 0 : kFp32Denormals) | (wave.saturates ? kFp16Overflow : 0);
  const uint32_t mode = (old & ~field) | value;
  const uint32_t arithmetic = mode & ~kFp16Overflow;
  if (id != kModeRegister || (field & ~(0xFF | kFp16Overflow)) != 0 ||
      (arithmetic != kOtherDenormals && arithmetic != (kOtherDenormals | kFp32Denormals))) {
    stop_unmodelled(fmt::format("the value {:#x} in {} bits from bit {} of hardware register {}", value >> offset, size,
                                offset, id));
  }
  wave.saturates = (mode & kFp16Overflow) != 0;
  wave.flushes_fp32 = (mode & kFp32Denormals) == 0;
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
