#include "attest/kernels/executor/isa/vector_alu.hpp"

#include <algorithm>
#include <stdexcept>

#include "attest/kernels/executor/isa/dpp.hpp"

namespace attest::executor {
namespace {

using RowPair = std::array<Row, 2>;
using SpareRows = std::array<RowPair, 4>;

constexpr bool is_16_bit(Type type) { return type == Type::B16 || type == Type::F16 || type == Type::BF16; }
constexpr bool is_float(Type type) { return type >= Type::F16 && type <= Type::F32Pair; }
constexpr uint32_t sign_bit(Type type) { return is_16_bit(type) ? 0x8000 : kSignBit; }

struct Field {
  int shift;
  int width;
  uint32_t mask() const { return ~0U >> (32 - width) << shift; }
};

constexpr Field field_of(Part part) {
  const int index = static_cast<int>(part);
  if (part == Part::Dword) return {0, 32};
  return part >= Part::Word0 ? Field{16 * (index - static_cast<int>(Part::Word0)), 16} : Field{8 * index, 8};
}

ATTEST_INLINE uint32_t extract(uint32_t value, Field field, bool sign_extend) {
  const uint32_t top = value << (32 - field.shift - field.width);
  return sign_extend ? static_cast<int32_t>(top) >> (32 - field.width) : top >> (32 - field.width);
}

ATTEST_INLINE const Row* read_source(Wave& wave, const Operand& operand, Type type, RowPair& spare) {
  if (operand.is_vector()) [[likely]] {
    return wave.rows(operand);
  }
  if (type == Type::Mask) {
    expand_mask(spare[0], wave.read64(operand));
  } else {
    splat(spare[0], wave.read32(operand));
    if (rows_of(type) == 2) splat(spare[1], wave.words(operand)[1]);
  }
  return spare.data();
}

ATTEST_INLINE const Row* apply_sign(const Instruction& instruction, int position, const Row* source, RowPair& spare) {
  const Type type = instruction.opcode->types[position];
  const uint32_t cleared = has_lane(instruction.abs, position) ? sign_bit(type) : 0;
  const uint32_t flipped = has_lane(instruction.neg, position) ? sign_bit(type) : 0;
  const int top = rows_of(type) - 1;
  if (top == 1) spare[0] = source[0];
  ATTEST_EACH_LANE(lane) spare[top][lane] = (source[top][lane] & ~cleared) ^ flipped;
  return spare.data();
}

// SDWA, op_sel, and the fp16 sources of the mixed-precision opcodes.
const Row* select_part(const Instruction& instruction, int position, const Row* source, RowPair& spare) {
  const Type type = instruction.opcode->types[position];
  const bool widens = has_lane(instruction.op_sel_hi, position);
  Part part = position < 2 ? instruction.src_part[position] : Part::Dword;
  if (position < instruction.opcode->sources && has_lane(instruction.op_sel, position)) {
    if (!is_16_bit(type) && !widens) stop_unmodelled("op_sel on a 32-bit source");
    part = Part::Word1;
  }
  if (part == Part::Dword && !widens) return source;
  if (widens && instruction.src[position].kind == Operand::Kind::Constant) stop_unmodelled("a constant as mixed fp16");
  const Field field = field_of(part);
  const bool sign_extend = has_lane(instruction.sext, position);
  ATTEST_EACH_LANE(lane) spare[0][lane] = extract((*source)[lane], field, sign_extend);
  if (widens) {
    ATTEST_EACH_LANE(lane) spare[0][lane] = bits_of(Half{spare[0][lane]}.value());
  }
  return spare.data();
}

// Returns the lanes that keep their result.
LaneMask apply_dpp(Wave& wave, const Instruction& instruction, const Row*& source, RowPair& spare) {
  const DppRouting routing = route_dpp(instruction, wave.exec());
  for (int row = 0; row < rows_of(instruction.opcode->types[0]); ++row) {
    for (int lane = 0; lane < kLanes; ++lane) spare[row][lane] = source[row][routing.from[lane]];
    for_each_lane(~routing.fed, [&](int lane) { spare[row][lane] = 0; });
  }
  source = spare.data();
  return routing.written;
}

template <class F>
F clamped(F value, bool nan_to_zero) {
  if (std::isnan(value)) return nan_to_zero ? 0 : value;
  return minimum<F>(maximum<F>(value, 0), 1);
}

void clamp_result(const Wave& wave, Type type, Row* result) {
  const bool nan_to_zero = wave.program->kernel.clamps_nan_to_zero;
  const LaneRows rows{.src = {result}, .dst = result};
  for (int lane = 0; lane < kLanes; ++lane) {
    if (type == Type::F16) {
      write_lane(rows, lane, Half::nearest(clamped(read_lane<Half, 0>(rows, lane).value(), nan_to_zero)));
    } else if (type == Type::F64) {
      write_lane(rows, lane, clamped(read_lane<double, 0>(rows, lane), nan_to_zero));
    } else {
      write_lane(rows, lane, clamped(read_lane<float, 0>(rows, lane), nan_to_zero));
    }
  }
}

// Moves a narrow result to its part of the register, and fills the rest.
void place_result(const Instruction& instruction, const Row& old, Row& result) {
  const Opcode& opcode = *instruction.opcode;
  const bool high_half = has_lane(instruction.op_sel, opcode.sources) || opcode.is(kWritesHighHalf);
  Part part = instruction.dst_part;
  Unused unused = instruction.dst_unused;
  if (is_16_bit(opcode.result) && (high_half || opcode.is(kKeepsOtherHalf))) {
    part = high_half ? Part::Word1 : Part::Word0;
    unused = Unused::Preserve;
  }
  const Field field = field_of(part);
  const uint32_t kept = unused == Unused::Preserve ? ~field.mask() : 0;
  ATTEST_EACH_LANE(lane) {
    const uint32_t value = extract(result[lane], {0, field.width}, unused == Unused::SignExtend);
    result[lane] = value << field.shift | (old[lane] & kept);
  }
}

ATTEST_INLINE LaneContext context_of(const Wave& wave, const Instruction& instruction) {
  return {instruction.immediate, wave.arch, wave.flushes_fp32, wave.saturates};
}

ATTEST_INLINE void call_lanes(const Wave& wave, const Opcode& opcode, const LaneRows& rows) {
  const KeepDenormals mode(opcode.is(kKeepsDenormals) && wave.flushes_fp32);
  opcode.lanes[wave.level](rows);
}

ATTEST_INLINE void run_any_form(Wave& wave, const Instruction& instruction) {
  const Opcode& opcode = *instruction.opcode;
  SpareRows spare;
  RowPair result;
  Row flags;
  LaneRows rows{.dst = result.data(), .flags = &flags, .context = context_of(wave, instruction)};
  LaneMask lanes = wave.exec();
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) {
    if (instruction.src[i].kind == Operand::Kind::None) break;
    rows.src[i] = read_source(wave, instruction.src[i], opcode.types[i], spare[i]);
    if (instruction.modifiers == 0) continue;
    if (i == 0 && instruction.has(kDpp)) lanes = apply_dpp(wave, instruction, rows.src[0], spare[0]);
    if (instruction.has(kSdwa | kOpSel | kPacked)) rows.src[i] = select_part(instruction, i, rows.src[i], spare[i]);
    if (has_lane(instruction.neg | instruction.abs, i)) rows.src[i] = apply_sign(instruction, i, rows.src[i], spare[i]);
  }

  const Operand& destination = instruction.dst[0];
  const bool adjusted = instruction.has(kClamp | kSdwa | kOpSel) || opcode.is(kKeepsOtherHalf);
  const bool in_place = destination.is_vector() && lanes == kAllLanes && !adjusted;
  if (in_place) rows.dst = wave.rows(destination);
  call_lanes(wave, opcode, rows);
  if (!in_place && destination.is_vector()) {
    if (opcode.is(kFlagsNan) && (pack_mask(flags) & lanes) != 0) stop_unmodelled(opcode.name + " of a NaN");
    if (instruction.has(kClamp)) clamp_result(wave, opcode.result, result.data());
    if (adjusted) place_result(instruction, *wave.rows(destination), result[0]);
    copy_lanes(wave.rows(destination), result.data(), destination.count, lanes);
  }

  const Operand& mask = instruction.dst[destination.is_vector() ? 1 : 0];
  if (mask.kind == Operand::Kind::None) return;
  const LaneMask set = pack_mask(flags) & lanes;
  wave.write(mask, set);
  if (opcode.is(kWritesExec)) wave.set_exec(set);
}

// Most instructions have no modifier, write one register and find every lane active.
ATTEST_INLINE void run_vector(Wave& wave, const Instruction& instruction) {
  static constexpr auto kAnyForm = Handler::compiled<run_any_form>();
  if (!instruction.is_plain || wave.exec() != kAllLanes) return kAnyForm[wave.level](wave, instruction);
  std::array<Row, 3> spare;
  LaneRows rows{.dst = wave.rows(instruction.dst[0]), .context = context_of(wave, instruction)};
#pragma GCC unroll 3
  for (int i = 0; i < 3; ++i) {
    const Operand& source = instruction.src[i];
    rows.src[i] = source.kind > Operand::Kind::Vector ? row_of(wave, source, 0, &spare[i]) : wave.rows(source);
  }
  instruction.opcode->lanes[wave.level](rows);
}

ATTEST_INLINE const Row* read_packed_source(Wave& wave, const Instruction& instruction, int position, int half,
                                            Row* spare) {
  const Type type = instruction.opcode->types[position];
  const int selected = has_lane(half == 0 ? instruction.op_sel : instruction.op_sel_hi, position) ? 1 : 0;
  const uint32_t flipped = has_lane(half == 0 ? instruction.neg : instruction.neg_hi, position) ? sign_bit(type) : 0;
  const int shift = is_16_bit(type) ? 16 * selected : 0;
  const Row* source = row_of(wave, instruction.src[position], is_16_bit(type) ? 0 : selected, spare);
  if (shift == 0 && flipped == 0) return source;
  ATTEST_EACH_LANE(lane)(*spare)[lane] = (*source)[lane] >> shift ^ flipped;
  return spare;
}

ATTEST_INLINE void run_packed(Wave& wave, const Instruction& instruction) {
  const Opcode& opcode = *instruction.opcode;
  std::array<Row, 3> spare;
  RowPair result;
  for (int half = 0; half < 2; ++half) {
    LaneRows rows{.dst = &result[half], .context = context_of(wave, instruction)};
    for (int i = 0; i < opcode.sources; ++i) rows.src[i] = read_packed_source(wave, instruction, i, half, &spare[i]);
    call_lanes(wave, opcode, rows);
    if (instruction.has(kClamp)) clamp_result(wave, opcode.result, &result[half]);
  }
  if (is_16_bit(opcode.result)) {
    ATTEST_EACH_LANE(lane) result[0][lane] |= result[1][lane] << 16;
  }
  copy_lanes(wave.rows(instruction.dst[0]), result.data(), instruction.dst[0].count, wave.exec());
}

Opcode& copy_of(OpcodeTable& table, std::string_view name, std::string_view original) {
  const auto found =
      std::find_if(table.rbegin(), table.rend(), [&](const Opcode& known) { return known.name == original; });
  if (found == table.rend()) throw std::logic_error("no opcode " + std::string(original));
  Opcode copy = *found;
  copy.name = name;
  return table.emplace_back(std::move(copy));
}

Opcode& apply_traits(Opcode& opcode, uint32_t traits) {
  if ((traits & (kAccumulates | kReadsVcc)) != 0) --opcode.sources;
  return opcode.with(traits);
}

}  // namespace

bool is_plain(const Instruction& instruction) {
  const Opcode& opcode = *instruction.opcode;
  const auto is_one_row = [](Type type) { return rows_of(type) == 1 && type != Type::Mask; };
  return instruction.modifiers == 0 && !opcode.is(kKeepsOtherHalf | kKeepsDenormals | kFlagsNan) &&
         instruction.dst[0].is_vector() && instruction.dst[1].kind == Operand::Kind::None &&
         instruction.src[3].kind == Operand::Kind::None && std::ranges::all_of(opcode.types, is_one_row);
}

Opcode& VectorAlu::add(std::string_view name, const LaneFunction& lanes, std::span<const Type> parameters, Type result,
                       uint32_t traits) {
  Opcode& opcode =
      add_opcode(table_, name, Unit::Vector, Handler::compiled<run_vector>(), 0, kDpp | kInactiveSource | kSdwa);
  opcode.lanes = lanes;
  opcode.result = result;
  if (is_float(result)) opcode.accepting(kClamp);
  if (is_16_bit(result)) opcode.accepting(kOpSel);
  if (result == Type::F64) opcode.with(kKeepsDenormals);
  for (const Type type : parameters) {
    if (type == Type::None) continue;
    opcode.types[opcode.sources++] = type;
    if (is_float(type)) opcode.accepting(kSign);
    if (is_16_bit(type)) opcode.accepting(kOpSel);
    if (type == Type::F64) opcode.with(kKeepsDenormals);
  }
  return apply_traits(opcode, traits);
}

Opcode& VectorAlu::alias(std::string_view name, std::string_view original, uint32_t traits) {
  return apply_traits(copy_of(table_, name, original), traits);
}

void VectorAlu::packed(std::string_view name, std::string_view original) {
  Opcode& opcode = copy_of(table_, name, original);
  opcode.run = Handler::compiled<run_packed>();
  opcode.modifiers = (opcode.modifiers & kClamp) | kOpSel | kPacked;
  opcode.traits = 0;
  if (!is_16_bit(opcode.result)) opcode.types.fill(Type::F32Pair);
}

}  // namespace attest::executor
