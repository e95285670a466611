#include "attest/kernels/executor/decoder.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <optional>

#include "attest/reference/number_format.hpp"

namespace attest::executor {
namespace {

using Text = std::string_view;

[[noreturn]] void refuse(Text what, Text text) { throw NotModelled(fmt::format("{} {}", what, text)); }

bool strip(Text& text, Text prefix, Text suffix = "") {
  if (text.size() < prefix.size() + suffix.size() || !text.starts_with(prefix) || !text.ends_with(suffix)) return false;
  text = text.substr(prefix.size(), text.size() - prefix.size() - suffix.size());
  return true;
}

std::optional<int64_t> parse_integer(Text text) {
  const bool negative = strip(text, "-");
  const int base = strip(text, "0x") ? 16 : 10;
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, base);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return static_cast<int64_t>(negative ? -value : value);
}

int64_t integer(Text text) {
  const auto value = parse_integer(text);
  if (!value) refuse("value", text);
  return *value;
}

// "[a,b,c]" as fields of `width` bits, the first lowest.
uint32_t packed_list(Text text, int width) {
  uint32_t bits = 0;
  for (size_t i = 1; i < text.size(); i += 2) bits |= integer(text.substr(i, 1)) << (i / 2 * width);
  return bits;
}

template <class Enum>
Enum named(Text text, std::initializer_list<Text> names) {
  const auto* found = std::find(names.begin(), names.end(), text);
  if (found == names.end()) refuse("value", text);
  return static_cast<Enum>(found - names.begin());
}

Part part(Text text) {
  return named<Part>(text, {"BYTE_0", "BYTE_1", "BYTE_2", "BYTE_3", "WORD_0", "WORD_1", "DWORD"});
}

template <uint16_t kFirst>
void set_dpp_row(Instruction& instruction, Text value) {
  instruction.dpp_control = kFirst + integer(value);
}

template <uint16_t kControl>
void set_dpp(Instruction& instruction, Text /*value*/) {
  instruction.dpp_control = kControl;
}

struct ModifierSyntax {
  Text name;
  Modifier modifier;
  void (*set)(Instruction&, Text value) = nullptr;
};

constexpr ModifierSyntax kModifiers[] = {
    {"offset", kOffset, [](Instruction& i, Text value) { i.offset = integer(value); }},
    {"offset0", kOffset, [](Instruction& i, Text value) { i.offset = integer(value); }},
    {"offset1", kOffset, [](Instruction& i, Text value) { i.offset1 = integer(value); }},
    {"offen", kOffen},
    {"idxen", kIdxen},
    {"lds", kToLds},
    {"sc0", kSc0},
    {"sc1", kSc1},
    {"nt", kCache},
    {"glc", kCache},
    {"clamp", kClamp},
    {"op_sel", kOpSel, [](Instruction& i, Text value) { i.op_sel = packed_list(value, 1); }},
    {"op_sel_hi", kPacked, [](Instruction& i, Text value) { i.op_sel_hi = packed_list(value, 1); }},
    {"neg_lo", kPacked, [](Instruction& i, Text value) { i.neg = packed_list(value, 1); }},
    {"neg_hi", kPacked, [](Instruction& i, Text value) { i.neg_hi = packed_list(value, 1); }},
    {"bitop3", kTruthTable, [](Instruction& i, Text value) { i.immediate = integer(value); }},
    {"cbsz", kMatrixFormat, [](Instruction& i, Text value) { i.matrix_format[0] = integer(value); }},
    {"blgp", kMatrixFormat, [](Instruction& i, Text value) { i.matrix_format[1] = integer(value); }},
    {"abid", kAbid, [](Instruction& i, Text value) { i.abid = integer(value); }},
    {"src0_sel", kSdwa, [](Instruction& i, Text value) { i.src_part[0] = part(value); }},
    {"src1_sel", kSdwa, [](Instruction& i, Text value) { i.src_part[1] = part(value); }},
    {"dst_sel", kSdwa, [](Instruction& i, Text value) { i.dst_part = part(value); }},
    {"dst_unused", kSdwa,
     [](Instruction& i, Text value) {
       i.dst_unused = named<Unused>(value, {"UNUSED_PAD", "UNUSED_SEXT", "UNUSED_PRESERVE"});
     }},
    {"row_mask", kDpp, [](Instruction& i, Text value) { i.row_mask = integer(value); }},
    {"bank_mask", kDpp, [](Instruction& i, Text value) { i.bank_mask = integer(value); }},
    {"bound_ctrl", kInactiveSource, [](Instruction& i, Text /*value*/) { i.bound_ctrl = true; }},
    {"fi", kInactiveSource},
    {"quad_perm", kDpp, [](Instruction& i, Text value) { i.dpp_control = packed_list(value, 2); }},
    {"row_bcast", kDpp, [](Instruction& i, Text value) { i.dpp_control = value == "15" ? kRowBcast15 : kRowBcast31; }},
    {"row_shl", kDpp, set_dpp_row<kRowShl>},
    {"row_shr", kDpp, set_dpp_row<kRowShr>},
    {"row_ror", kDpp, set_dpp_row<kRowRor>},
    {"row_newbcast", kDpp, set_dpp_row<kRowNewBcast>},
    {"wave_shl", kDpp, set_dpp<kWaveShl>},
    {"wave_rol", kDpp, set_dpp<kWaveRol>},
    {"wave_shr", kDpp, set_dpp<kWaveShr>},
    {"wave_ror", kDpp, set_dpp<kWaveRor>},
    {"row_mirror", kDpp, set_dpp<kRowMirror>},
    {"row_half_mirror", kDpp, set_dpp<kRowHalfMirror>},
};

void read_modifier(Text text, uint32_t first_word, Instruction& instruction) {
  const Text name = text.substr(0, text.find(':'));
  const auto* syntax = std::find_if(std::begin(kModifiers), std::end(kModifiers),
                                    [name](const ModifierSyntax& known) { return known.name == name; });
  if (syntax == std::end(kModifiers) || (instruction.opcode->modifiers & syntax->modifier) == 0) {
    refuse("modifier", text);
  }
  instruction.modifiers |= syntax->modifier;
  if (text.starts_with("offset:swizzle")) {
    instruction.offset = first_word & 0xFFFF;
  } else if (syntax->set != nullptr) {
    syntax->set(instruction, text.substr(std::min(name.size() + 1, text.size())));
  }
}

// Two bits of OPSEL pick a byte, and one a word: the low two of the first source, the high two of the destination.
// LLVM prints a different number of them from opcode to opcode, so they are taken from the encoding.
void select_parts(uint32_t first_word, Instruction& instruction) {
  const uint32_t op_sel = first_word >> 11 & 0xF;
  const uint32_t used = instruction.opcode->parameter;
  if ((op_sel & ~used) != 0) refuse("this op_sel of", instruction.opcode->name);
  const auto selected = [&](int first_bit) {
    const uint32_t bits = op_sel >> first_bit & 3;
    if ((used >> first_bit & 3) == 0) return Part::Dword;
    if ((used >> first_bit & 3) == 3) return static_cast<Part>(bits);
    return bits == 0 ? Part::Word0 : Part::Word1;
  };
  instruction.src_part[0] = selected(0);
  instruction.dst_part = selected(2);
  instruction.dst_unused = Unused::Preserve;
  instruction.op_sel = 0;
  instruction.modifiers |= kOpSel;
}

// An opcode that saturates differently from a float has a table entry of its own, "NAME clamp".
const Opcode& take_opcode(Statement& statement) {
  Text name = statement.mnemonic;
  for (const Text encoding : {"_e32", "_e64", "_dpp", "_sdwa"}) strip(name, "", encoding);
  const auto clamp = std::find(statement.modifiers.begin(), statement.modifiers.end(), "clamp");
  if (clamp != statement.modifiers.end()) {
    if (const Opcode* saturating = find_opcode(std::string(name) + " clamp")) {
      statement.modifiers.erase(clamp);
      return *saturating;
    }
  }
  const Opcode* opcode = find_opcode(name);
  if (opcode == nullptr) refuse("opcode", name);
  return *opcode;
}

uint64_t float_constant(Text text, Type type) {
  constexpr uint64_t kInverseTwoPi = 0x3FC45F306DC9C882;
  double value = 0;
  if (std::from_chars(text.begin(), text.end(), value).ptr != text.end()) refuse("operand", text);
  if (text.starts_with("0.159")) value = std::bit_cast<double>(kInverseTwoPi);
  if (type == Type::F16) return encode(DataType::Half, value);
  if (type == Type::BF16) return encode(DataType::BFloat16, value, Rounding::TowardZero);
  if (rows_of(type) == 2 && type != Type::F32Pair) return std::bit_cast<uint64_t>(value);
  return std::bit_cast<uint32_t>(static_cast<float>(value));
}

// "gpr_idx(SRC0,DST)" as the bits of M0[15:12].
uint64_t indexed_operands(Text text) {
  uint64_t bits = 0;
  for (const Text name : {"DST", "SRC2", "SRC1", "SRC0"}) bits = bits << 1 | (text.find(name) != Text::npos ? 1 : 0);
  return bits;
}

// Inline integers print in decimal and fill 64 bits. Literals print in hex and hold 32.
uint64_t constant_bits(Text text, Type type) {
  if (text == "src_shared_base") return kSharedAperture;
  if (text == "src_private_base") return kPrivateAperture;
  if (text.find('.') != Text::npos) return float_constant(text, type);
  const auto value = parse_integer(text);
  if (!value) refuse("operand", text);
  if (text.starts_with("0x") && *value >> 32 == 0) {
    if (type == Type::F64) return static_cast<uint64_t>(*value) << 32;
    if (type == Type::I64) return static_cast<int32_t>(*value);
  }
  return *value;
}

bool looks_numeric(Text text) {
  strip(text, "-");
  return !text.empty() && text[0] >= '0' && text[0] <= '9';
}

constexpr Operand scalar_register(int index, int count) {
  return {Operand::Kind::Scalar, static_cast<uint8_t>(count), static_cast<uint16_t>(index)};
}

constexpr std::pair<Text, Operand> kNamedOperands[] = {
    {"off", {}},
    {"vcc", scalar_register(kVcc, 2)},
    {"vcc_lo", scalar_register(kVcc, 1)},
    {"vcc_hi", scalar_register(kVcc + 1, 1)},
    {"exec", scalar_register(kExec, 2)},
    {"exec_lo", scalar_register(kExec, 1)},
    {"exec_hi", scalar_register(kExec + 1, 1)},
    {"m0", scalar_register(kM0, 1)},
};

}  // namespace

Operand Decoder::constant(uint64_t value) {
  if (constants_.size() >= UINT16_MAX) refuse("a kernel with so many", "constants");
  const auto [place, is_new] = constant_positions_.try_emplace(value, constants_.size());
  if (is_new) constants_.insert(constants_.end(), {static_cast<uint32_t>(value), static_cast<uint32_t>(value >> 32)});
  return {Operand::Kind::Constant, 2, place->second};
}

Operand Decoder::read_register(Text text) const {
  for (const auto& [name, operand] : kNamedOperands) {
    if (name == text) return operand;
  }
  Text range = text.substr(1);
  strip(range, "[", "]");
  const size_t colon = range.find(':');
  const auto first = parse_integer(range.substr(0, colon));
  const auto last = colon == Text::npos ? first : parse_integer(range.substr(colon + 1));
  if (!first || !last || Text("sva").find(text[0]) == Text::npos) refuse("operand", text);
  const int count = *last - *first + 1;
  if (text[0] == 's') return scalar_register(*first, count);
  const int index = *first + (text[0] == 'a' ? kernel_.accum_offset : 0);
  if (index + count > kernel_.vector_registers) refuse("a register beyond the kernel's allocation,", text);
  return {Operand::Kind::Vector, static_cast<uint8_t>(count), static_cast<uint16_t>(index)};
}

Operand Decoder::read_source(Text text, int position, Instruction& instruction) {
  const Text whole = text;
  const uint8_t bit = 1 << position;
  if (strip(text, "neg(", ")") || (!looks_numeric(text) && strip(text, "-"))) instruction.neg |= bit;
  if (strip(text, "|", "|") || strip(text, "abs(", ")")) instruction.abs |= bit;
  if (strip(text, "sext(", ")")) instruction.sext |= bit;
  if (((instruction.neg | instruction.abs) & bit) != 0) {
    if ((instruction.opcode->modifiers & kSign) == 0) refuse("modifier", whole);
    instruction.modifiers |= kSign;
  }
  strip(text, "lit(", ")");  // a literal that could have been inline
  if (text.starts_with("gpr_idx(")) return constant(indexed_operands(text));
  if (looks_numeric(text) || text.starts_with("src_")) {
    return constant(constant_bits(text, instruction.opcode->types[position]));
  }
  return read_register(text);
}

void Decoder::read_operands(const Statement& statement, Instruction& instruction) {
  const Opcode& opcode = *instruction.opcode;
  const int destinations = static_cast<int>(statement.operands.size()) - opcode.sources;
  if (destinations < 0 || destinations > 2) refuse("this form of", statement.mnemonic);
  for (int i = 0; i < destinations; ++i) instruction.dst[i] = read_register(statement.operands[i]);
  for (int i = 0; i < opcode.sources; ++i) {
    instruction.src[i] = read_source(statement.operands[destinations + i], i, instruction);
  }
  if (opcode.is(kAccumulates)) instruction.src[opcode.sources] = instruction.dst[0];
  if (opcode.is(kReadsVcc)) instruction.src[opcode.sources] = scalar_register(kVcc, 2);
  for (const Operand& operand : instruction.dst) instruction.vector_groups |= operand.vector_groups();
  for (const Operand& operand : instruction.src) instruction.vector_groups |= operand.vector_groups();
}

Instruction Decoder::decode(const Disassembly& disassembly) {
  if (!disassembly.valid) refuse("encoding", disassembly.text);
  Statement statement = split_statement(disassembly.text);
  const Opcode& opcode = take_opcode(statement);
  Instruction instruction{.opcode = &opcode, .immediate = opcode.parameter};
  if (opcode.is(kRawImmediate)) {
    instruction.immediate = disassembly.first_word & 0xFFFF;
    if (opcode.sources == 0) statement = {};
    if (opcode.sources > 0) statement.operands.erase(statement.operands.begin());
  }
  // With no operand before it, a modifier looks like one.
  if (opcode.sources == 0 && opcode.unit == Unit::VectorMemory) {
    statement.modifiers.insert(statement.modifiers.end(), statement.operands.begin(), statement.operands.end());
    statement.operands.clear();
  }
  if (opcode.name.starts_with("v_pk_")) instruction.op_sel_hi = 0b111;
  read_operands(statement, instruction);
  for (const Text modifier : statement.modifiers) read_modifier(modifier, disassembly.first_word, instruction);
  if (opcode.is(kSelectsParts)) select_parts(disassembly.first_word, instruction);
  // A buffer atomic returns the old value in its data registers.
  if (opcode.is(kGlobalAtomic) && instruction.has(kSc0) && !instruction.dst[0].is_vector()) {
    instruction.dst[0] = instruction.src[0];
    if (opcode.name.find("cmpswap") != std::string::npos) instruction.dst[0].count /= 2;
  }
  instruction.is_plain = is_plain(instruction);
  return instruction;
}

}  // namespace attest::executor
