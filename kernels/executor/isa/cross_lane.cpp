// Vector instructions that are not a function of one lane.
#include "attest/kernels/executor/isa/lanes.hpp"
#include "attest/kernels/executor/isa/opcodes.hpp"

namespace attest::executor {
namespace {

void read_first_lane(Wave& wave, const Instruction& instruction) {
  Row spare;
  const Row& source = *row_of(wave, instruction.src[0], 0, &spare);
  wave.write(instruction.dst[0], source[std::countr_zero(wave.exec()) % kLanes]);
}

void read_lane(Wave& wave, const Instruction& instruction) {
  Row spare;
  const Row& source = *row_of(wave, instruction.src[0], 0, &spare);
  wave.write(instruction.dst[0], source[wave.read32(instruction.src[1]) % kLanes]);
}

void write_lane(Wave& wave, const Instruction& instruction) {
  (*wave.rows(instruction.dst[0]))[wave.read32(instruction.src[1]) % kLanes] = wave.read32(instruction.src[0]);
}

// Counts the mask's bits below each lane, in the half of the wave that starts at lane `immediate`.
void count_lower_lanes(Wave& wave, const Instruction& instruction) {
  std::array<Row, 2> spare;
  const Row& mask = *row_of(wave, instruction.src[0], 0, &spare[0]);
  const Row& addend = *row_of(wave, instruction.src[1], 0, &spare[1]);
  Row& result = *wave.rows(instruction.dst[0]);
  for_each_lane(wave.exec(), [&](int lane) {
    const auto below = static_cast<uint32_t>((lane_bit(lane) - 1) >> instruction.immediate);
    result[lane] = std::popcount(mask[lane] & below) + addend[lane];
  });
}

void swap_registers(Wave& wave, const Instruction& instruction) {
  Row* first = wave.rows(instruction.dst[0]);
  Row* second = wave.rows(instruction.src[0]);
  const Row old = *first;
  copy_lanes(first, second, 1, wave.exec());
  copy_lanes(second, &old, 1, wave.exec());
}

// The odd rows of the first register change places with the even rows of the second. With every lane active,
// bound_ctrl and fi change nothing.
template <int kRowLanes>
void swap_rows(Wave& wave, const Instruction& instruction) {
  if (wave.exec() != kAllLanes) stop_unmodelled(instruction.opcode->name + " with inactive lanes");
  Row& first = *wave.rows(instruction.dst[0]);
  Row& second = *wave.rows(instruction.src[0]);
  for (int even = 0; even < kLanes; even += 2 * kRowLanes) {
    std::swap_ranges(&second[even], &second[even + kRowLanes], &first[even + kRowLanes]);
  }
}

// Unlike the other packed opcodes, each half of the result has one source.
void move_pair(Wave& wave, const Instruction& instruction) {
  if ((instruction.neg | instruction.neg_hi) != 0) stop_unmodelled("a negated source of v_pk_mov_b32");
  std::array<Row, 2> result;
  for (int half = 0; half < 2; ++half) {
    result[half] = *row_of(wave, instruction.src[half], instruction.op_sel >> half & 1, &result[half]);
  }
  copy_lanes(wave.rows(instruction.dst[0]), result.data(), 2, wave.exec());
}

}  // namespace

void add_cross_lane_opcodes(OpcodeTable& table) {
  add_opcode(table, "v_readfirstlane_b32", Unit::CrossLane, Handler::same(read_first_lane), 1);
  add_opcode(table, "v_readlane_b32", Unit::CrossLane, Handler::same(read_lane), 2);
  add_opcode(table, "v_writelane_b32", Unit::CrossLane, Handler::same(write_lane), 2);
  add_opcode(table, "v_swap_b32", Unit::CrossLane, Handler::same(swap_registers), 1).with(kAccumulates);
  add_opcode(table, "v_permlane16_swap_b32", Unit::CrossLane, Handler::same(swap_rows<16>), 1, kInactiveSource)
      .with(kAccumulates);
  add_opcode(table, "v_permlane32_swap_b32", Unit::CrossLane, Handler::same(swap_rows<32>), 1, kInactiveSource)
      .with(kAccumulates);
  add_opcode(table, "v_mbcnt_lo_u32_b32", Unit::Vector, Handler::same(count_lower_lanes), 2, 0, 0);
  add_opcode(table, "v_mbcnt_hi_u32_b32", Unit::Vector, Handler::same(count_lower_lanes), 2, 0, 32);
  add_opcode(table, "v_pk_mov_b32", Unit::Vector, Handler::same(move_pair), 2, kOpSel | kPacked)
      .types.fill(Type::F32Pair);
}

}  // namespace attest::executor
