#include "attest/kernels/executor/sanitizers/garbage_watch.hpp"

namespace attest::executor {
namespace {

// What it leaves of its destination would no longer look like garbage.
bool may_write_part(const Instruction& instruction) {
  const Opcode& opcode = *instruction.opcode;
  const bool is_narrow = opcode.result == Type::B16 || opcode.result == Type::F16 || opcode.result == Type::BF16;
  return is_narrow || instruction.has(kSdwa) || opcode.is(kKeepsOtherHalf | kWritesHighHalf | kSelectsParts);
}

bool loads_to_lds(const Instruction& instruction) {
  return instruction.opcode->unit == Unit::VectorMemory && !instruction.dst[0].is_vector() &&
         instruction.opcode->name.find("_load_") != std::string::npos;
}

}  // namespace

void GarbageWatch::begin_launch(const Program& program, bool is_wanted) {
  holds_ = is_wanted;
  instructions_ = program.instructions.size();
}

void GarbageWatch::begin_workgroup(int waves) {
  if (holds_) is_clean_.assign(waves * instructions_, 0);
}

ATTEST_INLINE void GarbageWatch::inspect(GarbageWatch& watch, Wave& wave, uint8_t& is_clean) {
  const Instruction& instruction = *wave.current;
  const Unit unit = instruction.opcode->unit;
  if (!wave.old_values.empty()) return watch.give_up();
  const bool sees_all = unit == Unit::Matrix || unit == Unit::CrossLane || instruction.has(kDpp);
  LaneMask undefined = 0;
  const auto look_at = [&](const Operand& operand) {
    for (int dword = 0; operand.is_register() && dword < operand.count; ++dword) {
      if (!operand.is_vector()) {
        if (wave.s[operand.index + dword] == kGarbage) watch.give_up();
      } else if (const Row& row = wave.rows(operand)[dword]; has_garbage(row)) {
        for (int lane = 0; lane < kLanes; ++lane) undefined |= row[lane] == kGarbage ? lane_bit(lane) : 0;
      }
    }
  };
  for (const Operand& source : instruction.src) look_at(source);
  if (may_write_part(instruction)) look_at(instruction.dst[0]);
  if (loads_to_lds(instruction)) look_at({Operand::Kind::Scalar, 1, kM0});
  if ((undefined & (sees_all ? kAllLanes : wave.exec())) != 0) watch.give_up();
  is_clean = undefined == 0 ? 1 : 0;
}

constinit const PerLevel<GarbageWatch&, Wave&, uint8_t&> GarbageWatch::kInspect =
    PerLevel<GarbageWatch&, Wave&, uint8_t&>::compiled<inspect>();

}  // namespace attest::executor
