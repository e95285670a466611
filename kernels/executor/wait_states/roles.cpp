#include "attest/kernels/executor/wait_states/roles.hpp"

#include <algorithm>

namespace attest::executor::wait_states {
namespace {

using Text = std::string_view;
using Kind = Operand::Kind;

// Facts of an opcode that no rule names. They share a word with its classes.
constexpr uint32_t kSparse = 1 << 24;   // C is the destination
constexpr uint32_t kSwaps = 1 << 25;    // the first source is written too
constexpr uint32_t kNarrows = 1 << 26;  // converts to fp8, bf8 or fp4, into a part of the destination
constexpr uint32_t kBuffer = 1 << 27;
constexpr uint32_t kStores = 1 << 28;

constexpr int kModeRegister = 1;
constexpr int kVskipBit = 28;

bool contains(Text name, Text part) { return name.find(part) != Text::npos; }

bool starts_with_any(Text name, std::initializer_list<Text> prefixes) {
  return std::ranges::any_of(prefixes, [name](Text prefix) { return name.starts_with(prefix); });
}

uint32_t when(bool condition, uint32_t classes) { return condition ? classes : 0; }

uint32_t matrix_classes(Text name) {
  if (name.ends_with("_f64")) return kDgemm;
  if (name.ends_with("_f32")) return kSgemm;
  return kXdl | when(name.starts_with("v_smfmac"), kSparse);
}

uint32_t valu_classes(Text name) {
  const bool transcendental =
      starts_with_any(name, {"v_exp_", "v_log_", "v_rcp_", "v_rsq_", "v_sqrt_", "v_sin_", "v_cos_"});
  // A conversion's name gives its result before its source.
  const bool narrows =
      name.starts_with("v_cvt_") && (contains(name, "_fp8_") || contains(name, "_bf8_") || contains(name, "_fp4_"));
  return (name.starts_with("v_dot") ? kDot : kPlainValu) | (transcendental ? kTranscendental : kNotTranscendental) |
         when(narrows, kNarrows) | when(contains(name, "_sr_pk_fp4_"), kShiftsResult) |
         when(name.starts_with("v_permlane"), kPermlane) | when(contains(name, "_swap_"), kSwaps) |
         when(starts_with_any(name, {"v_readlane", "v_readfirstlane"}), kReadLane) |
         when(name.starts_with("v_writelane"), kWriteLane) | when(name.starts_with("v_div_fmas"), kDivFmas) |
         when(name == "v_fma_f64" || name == "v_fmac_f64", kFma64);
}

uint32_t scalar_classes(Text name) {
  return when(name.starts_with("s_"), kSalu) | when(name.starts_with("s_setreg"), kSetReg) |
         when(name.starts_with("s_getreg"), kGetReg) |
         when(starts_with_any(name, {"s_movrel", "s_sendmsg"}), kReadsM0Early);
}

const Operand& store_data(const Instruction& instruction, uint32_t classes) {
  return instruction.src[(classes & kBuffer) != 0 ? 0 : 1];
}

bool shifts_result(const Instruction& instruction, uint32_t classes) {
  // SDWA routes any part through its selector, whereas op_sel leaves the lowest where it is.
  const Part part = instruction.dst_part;
  if (part != Part::Dword) return instruction.has(kSdwa) || (part != Part::Byte0 && part != Part::Word0);
  if (instruction.op_sel == 0 || (instruction.opcode->modifiers & kPacked) != 0) return false;
  // A conversion picks its byte with two bits, whatever the number of its sources.
  return instruction.op_sel >> ((classes & kNarrows) != 0 ? 2 : instruction.opcode->sources) != 0;
}

bool keeps_part(const Instruction& instruction, uint32_t classes) {
  if (instruction.dst_part != Part::Dword) return instruction.dst_unused == Unused::Preserve;
  return (classes & kShiftsResult) != 0 || instruction.opcode->is(kKeepsOtherHalf);
}

// hwreg(id, first bit, width)
bool sets_vskip(uint32_t field) {
  const uint32_t first = field >> 6 & 31;
  return (field & 63) == kModeRegister && first <= kVskipBit && kVskipBit <= first + (field >> 11 & 31);
}

constexpr Operand scalar(uint32_t index, uint8_t count) { return {Kind::Scalar, count, static_cast<uint16_t>(index)}; }

}  // namespace

uint32_t classes_of(const Opcode& opcode) {
  const Text name = opcode.name;
  switch (opcode.unit) {
    case Unit::Matrix:
      return matrix_classes(name);
    case Unit::Vector:
    case Unit::CrossLane:
      return valu_classes(name);
    case Unit::Control:
    case Unit::Scalar:
      return scalar_classes(name);
    case Unit::VectorMemory:
      return kVmem | when(contains(name, "buffer_"), kBuffer) |
             when(contains(name, "_store_") || contains(name, "_atomic_"), kStores) |
             when(contains(name, "_load_lds_"), kReadsM0Early);
    case Unit::Lds:
      return kDs | when(contains(name, "_addtid_"), kReadsM0Early);
    case Unit::ScalarMemory:
      break;
  }
  return 0;
}

uint32_t classes_of(const Instruction& instruction, uint32_t opcode_classes) {
  uint32_t classes = opcode_classes;
  if ((classes & kValu) != 0) {
    const bool to_scalar = instruction.dst[0].kind == Kind::Scalar || instruction.dst[1].kind == Kind::Scalar;
    classes |= when(to_scalar || instruction.opcode->is(kWritesExec), kValuToScalar) |
               when(instruction.has(kDpp), kUsesDpp) | when(shifts_result(instruction, classes), kShiftsResult);
  }
  if ((classes & kStores) != 0 && store_data(instruction, classes).count > 2) {
    classes |= (classes & kBuffer) != 0 && instruction.src[3].kind == Kind::Scalar ? kWideStoreSgprOffset : kWideStore;
  }
  return classes | when((classes & kSetReg) != 0 && sets_vskip(instruction.immediate), kSetsVskip);
}

Registers registers_of(const Instruction& instruction, uint32_t classes, Role role) {
  const Opcode& opcode = *instruction.opcode;
  const auto is = [classes](uint32_t any) { return (classes & any) != 0; };
  Registers registers;
  const auto add = [&](const Operand& operand) {
    if (operand.kind == (is_vector(role) ? Kind::Vector : Kind::Scalar)) {
      registers.operands[registers.count++] = operand;
    }
  };
  const auto add_sources = [&] { std::ranges::for_each(instruction.src, add); };
  const auto add_destinations = [&] { std::ranges::for_each(instruction.dst, add); };
  switch (role) {
    case Role::None:
      break;
    case Role::Writes:
      add_destinations();
      if (is(kSwaps)) add(instruction.src[0]);
      break;
    case Role::Reads:
      add_sources();
      if (is(kSparse | kNarrows)) add_destinations();
      break;
    case Role::ReadsOrWrites:
      add_sources();
      add_destinations();
      break;
    case Role::ReadsOrKeeps:
      add_sources();
      if (is(kNarrows) || keeps_part(instruction, classes)) add_destinations();
      break;
    case Role::Factors:
      for (int i = 0; i < opcode.sources; ++i) {
        if (is(kSparse) ? i <= 2 : i != 2) add(instruction.src[i]);
      }
      break;
    case Role::Addend:
      add(is(kSparse) ? instruction.dst[0] : instruction.src[2]);
      break;
    case Role::StoreData:
      add(store_data(instruction, classes));
      break;
    case Role::ScalarWrites:
      add_destinations();
      if (opcode.is(kWritesExec)) add(scalar(kExec, 2));
      break;
    case Role::ScalarReads:
      add_sources();
      break;
    case Role::Constants:
      for (int i = 0; i < opcode.sources; ++i) {
        if (opcode.types[i] != Type::Mask) add(instruction.src[i]);
      }
      break;
    case Role::LaneSelect:
      add(instruction.src[1]);
      break;
    case Role::Vcc:
      add(scalar(kVcc, 2));
      break;
    case Role::Exec:
      add(scalar(kExec, 2));
      break;
    case Role::M0:
      add(scalar(kM0, 1));
      break;
    case Role::HardwareRegister:
      add(scalar(instruction.immediate & 63, 1));
  }
  return registers;
}

}  // namespace attest::executor::wait_states
