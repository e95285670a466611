// A decoded instruction, and the table entry that gives it meaning.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "attest/kernels/architecture.hpp"
#include "attest/kernels/executor/host.hpp"

namespace attest::executor {

inline constexpr int kLanes = 64;
inline constexpr int kMaxWaves = 16;          // in a workgroup
inline constexpr int kVectorRegisters = 512;  // VGPRs and AGPRs share one file
inline constexpr int kScalarRegisters = 128;
inline constexpr int kMaxSources = 5;  // of a scaled MFMA
inline constexpr int kVcc = 106;
inline constexpr int kM0 = 124;
inline constexpr int kExec = 126;

// Flat addresses of LDS and of private memory. Only the upper halves tell them apart.
inline constexpr uint64_t kSharedAperture = uint64_t{1} << 48;
inline constexpr uint64_t kPrivateAperture = uint64_t{2} << 48;

using LaneMask = uint64_t;
inline constexpr LaneMask kAllLanes = ~LaneMask{0};

// One vector register. A 64-bit value takes two rows, the low half first.
struct alignas(64) Row : std::array<uint32_t, kLanes> {};

struct Operand {
  enum class Kind : uint8_t { None, Vector, Scalar, Constant };
  Kind kind = Kind::None;
  uint8_t count = 0;   // of registers
  uint16_t index = 0;  // the first register, or a position in Program::constants

  bool is_vector() const { return kind == Kind::Vector; }
  bool is_register() const { return kind == Kind::Vector || kind == Kind::Scalar; }
  bool overlaps(const Operand& other) const {
    return kind == other.kind && is_register() && index < other.index + other.count && other.index < index + count;
  }
  // One bit for each group of eight vector registers that this operand touches.
  uint64_t vector_groups() const {
    return is_vector() ? (uint64_t{2} << ((index + count - 1) / 8)) - (uint64_t{1} << (index / 8)) : 0;
  }
};

// How an operand is read. It decides what a constant means and where a sign modifier acts.
enum class Type : uint8_t { B32, B16, B64, I64, F16, BF16, F32, F64, F32Pair, Mask, None };

constexpr int rows_of(Type type) {
  return type == Type::B64 || type == Type::I64 || type == Type::F64 || type == Type::F32Pair ? 2 : 1;
}

// Modifiers, as bits: those that an instruction carries, and those that its opcode models.
enum Modifier : uint32_t {
  kSign = 1 << 0,  // -x and |x|
  kClamp = 1 << 1,
  kDpp = 1 << 2,
  kSdwa = 1 << 3,
  kOpSel = 1 << 4,
  kPacked = 1 << 5,  // op_sel_hi, neg_lo and neg_hi
  kTruthTable = 1 << 6,
  kMatrixFormat = 1 << 7,
  kOffset = 1 << 8,
  kOffen = 1 << 9,
  kIdxen = 1 << 10,
  kToLds = 1 << 11,
  kSc0 = 1 << 12,    // on an atomic: return the old value
  kCache = 1 << 13,  // other cache hints; memory is coherent here
  kAbid = 1 << 14,
  kInactiveSource = 1 << 15,  // bound_ctrl and fi: what a lane takes from one that is switched off
  kSc1 = 1 << 16,             // on a load or a store: it is coherent across the device, as an atomic one must be
};

// What the decoder and the checks need to know about an opcode.
enum Trait : uint32_t {
  kAccumulates = 1 << 0,  // the destination is also the last source
  kReadsVcc = 1 << 1,     // VCC is an unprinted last source
  kWritesExec = 1 << 2,
  kKeepsOtherHalf = 1 << 3,  // a 16-bit result leaves the rest of the register alone
  kRawImmediate = 1 << 4,    // the first operand is the low half of the first word
  kBranches = 1 << 5,        // to `offset` instructions from the next one
  kEndsFlow = 1 << 6,        // never goes on to the next instruction
  kGlobalAtomic = 1 << 7,
  kKeepsDenormals = 1 << 8,  // whatever the fp32 mode
  kWritesHighHalf = 1 << 9,
  kSelectsParts = 1 << 10,  // OPSEL picks bytes or words, with those of its bits that are set in the parameter
  kFlagsNan = 1 << 11,      // the lane function flags a NaN, which its narrow result cannot hold
};

enum class Unit : uint8_t { Control, Scalar, Vector, CrossLane, Matrix, ScalarMemory, VectorMemory, Lds };

// A byte, a word or the whole of a register, as SDWA names them.
enum class Part : uint8_t { Byte0, Byte1, Byte2, Byte3, Word0, Word1, Dword };
enum class Unused : uint8_t { Pad, SignExtend, Preserve };

// The first of each family of DPP controls, as encoded. Quad permutations are 0 to 0xFF.
enum DppControl : uint16_t {
  kRowShl = 0x100,
  kRowShr = 0x110,
  kRowRor = 0x120,
  kWaveShl = 0x130,
  kWaveRol = 0x134,
  kWaveShr = 0x138,
  kWaveRor = 0x13C,
  kRowMirror = 0x140,
  kRowHalfMirror = 0x141,
  kRowBcast15 = 0x142,
  kRowBcast31 = 0x143,
  kRowNewBcast = 0x150,
};

struct Opcode;
struct Wave;

struct Instruction {
  const Opcode* opcode = nullptr;
  uint64_t vector_groups = 0;  // of all operands
  std::array<Operand, 2> dst;
  std::array<Operand, kMaxSources> src;
  uint32_t modifiers = 0;
  uint32_t immediate = 0;  // the opcode's parameter, a truth table, or raw bits
  uint32_t block = 0;      // the basic block
  uint32_t address = 0;
  int32_t offset = 0;
  uint8_t offset1 = 0;
  uint8_t size = 4;   // in bytes
  uint8_t slots = 1;  // of issue; a matrix instruction counts as its passes

  // Bit i belongs to source i. The next bit of op_sel belongs to the destination.
  uint8_t neg = 0, neg_hi = 0, abs = 0, sext = 0, op_sel = 0, op_sel_hi = 0;

  uint16_t dpp_control = 0;
  uint8_t row_mask = 0xF, bank_mask = 0xF;
  bool bound_ctrl = false;

  std::array<Part, 2> src_part{Part::Dword, Part::Dword};
  Part dst_part = Part::Dword;
  Unused dst_unused = Unused::Pad;

  std::array<uint8_t, 2> matrix_format{};  // cbsz and blgp
  uint8_t abid = 0;
  bool is_plain = false;

  bool has(uint32_t modifier) const { return (modifiers & modifier) != 0; }
};

// Whether a vector ALU instruction only applies its lane function to at most three whole registers or scalars.
bool is_plain(const Instruction& instruction);

// What a lane function may know besides its sources.
struct LaneContext {
  uint32_t immediate;
  Arch arch;
  bool flushes_fp32;
  bool saturates;
};

// What the lane function of a vector ALU opcode works on.
struct LaneRows {
  std::array<const Row*, 4> src;
  Row* dst;
  Row* flags;  // all ones or zero: a comparison's result, or a carry
  LaneContext context;
};

using Handler = PerLevel<Wave&, const Instruction&>;
using LaneFunction = PerLevel<const LaneRows&>;

struct Opcode {
  std::string name;  // without _e32, _e64, _dpp or _sdwa
  Unit unit = Unit::Control;
  Handler run;
  int sources = 0;  // the printed operands before them are destinations
  uint32_t modifiers = 0;
  uint32_t traits = 0;
  uint32_t parameter = 0;
  std::array<Type, kMaxSources> types{};  // of the sources
  Type result = Type::B32;
  LaneFunction lanes;

  bool touches_memory() const { return unit >= Unit::ScalarMemory; }
  bool is(uint32_t trait) const { return (traits & trait) != 0; }
  Opcode& with(uint32_t more_traits) {
    traits |= more_traits;
    return *this;
  }
  Opcode& accepting(uint32_t more_modifiers) {
    modifiers |= more_modifiers;
    return *this;
  }
};

using OpcodeTable = std::vector<Opcode>;

// Everything that the executor models. Each file of isa/ adds its own part.
const OpcodeTable& all_opcodes();
const Opcode* find_opcode(std::string_view name);

}  // namespace attest::executor
