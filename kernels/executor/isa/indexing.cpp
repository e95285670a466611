#include "attest/kernels/executor/isa/indexing.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "attest/kernels/executor/isa/opcodes.hpp"
#include "attest/kernels/executor/workgroup.hpp"

namespace attest::executor {
namespace {

// The fields of M0: the index, and a bit for each of three sources and then the destination.
constexpr uint32_t kIndex = 0xFF;
constexpr int kFirstOperandBit = 12;
constexpr uint32_t kOperands = 0xF << kFirstOperandBit;
constexpr int kDestination = 3;

void set_field(Wave& wave, uint32_t field, uint32_t bits) {
  wave.group->garbage_watch().give_up();  // the rest of M0 may be undefined
  wave.s[kM0] = (wave.s[kM0] & ~field) | (bits & field);
}

void set_index(Wave& wave, const Instruction& instruction) { set_field(wave, kIndex, wave.read32(instruction.src[0])); }

template <int kSource>
void set_operands(Wave& wave, const Instruction& instruction) {
  set_field(wave, kOperands, wave.read32(instruction.src[kSource]) << kFirstOperandBit);
}

void switch_on(Wave& wave, const Instruction& instruction) {
  set_index(wave, instruction);
  set_operands<1>(wave, instruction);
  wave.indexes_vgprs = true;
}

void switch_off(Wave& wave, const Instruction& /*instruction*/) { wave.indexes_vgprs = false; }

// The manual calls it illegal to index out of the VGPRs, and says nothing of AGPRs.
void move_register(const KernelInfo& kernel, int index, Operand& operand) {
  const int first = operand.index + index;
  if (first + operand.count > std::min(kernel.accum_offset, kernel.vector_registers)) {
    stop_unmodelled(fmt::format("an indexed register beyond the kernel's allocation of VGPRs, v{}", first));
  }
  if (operand.count > 1 && first % 2 != 0) stop_unmodelled(fmt::format("an indexed pair of registers at v{}", first));
  operand.index = first;
}

Instruction apply_index(const KernelInfo& kernel, uint32_t m0, Instruction instruction) {
  const Opcode& opcode = *instruction.opcode;
  const auto move = [&](Operand& operand, int position) {
    if (operand.is_vector() && has_lane(m0, kFirstOperandBit + position)) move_register(kernel, m0 & kIndex, operand);
  };
  move(instruction.dst[0], kDestination);
  for (int i = 0; i < opcode.sources; ++i) move(instruction.src[i], i);
  if (opcode.is(kAccumulates)) instruction.src[opcode.sources] = instruction.dst[0];
  instruction.vector_groups = instruction.dst[0].vector_groups();
  for (const Operand& source : instruction.src) instruction.vector_groups |= source.vector_groups();
  return instruction;
}

}  // namespace

const Instruction& indexed_form(Wave& wave) {
  const Instruction& instruction = *wave.current;
  const Unit unit = instruction.opcode->unit;
  if (unit == Unit::Matrix) stop_unmodelled("a matrix instruction while VGPR indexing is on");
  if (unit != Unit::Vector && unit != Unit::CrossLane) return instruction;
  const std::pair key(&instruction, wave.s[kM0] & (kIndex | kOperands));
  if (const auto known = wave.indexed_forms.find(key); known != wave.indexed_forms.end()) return known->second;
  return wave.indexed_forms.emplace(key, apply_index(wave.program->kernel, key.second, instruction)).first->second;
}

void add_indexing_opcodes(OpcodeTable& table) {
  add_opcode(table, "s_set_gpr_idx_on", Unit::Scalar, Handler::same(switch_on), 2);
  add_opcode(table, "s_set_gpr_idx_off", Unit::Scalar, Handler::same(switch_off), 0);
  add_opcode(table, "s_set_gpr_idx_idx", Unit::Scalar, Handler::same(set_index), 1);
  add_opcode(table, "s_set_gpr_idx_mode", Unit::Scalar, Handler::same(set_operands<0>), 1);
}

}  // namespace attest::executor
