// The words of the wait-state table: the classes of instruction, and the roles of their registers.
#pragma once

#include "attest/kernels/executor/instruction.hpp"

namespace attest::executor::wait_states {

// As bits. An instruction may be of several classes, and one that is not modelled is of none.
enum Class : uint32_t {
  kPlainValu = 1 << 0,  // neither a dot product nor a matrix instruction
  kDot = 1 << 1,
  kXdl = 1 << 2,    // a matrix instruction, dense or sparse, on inputs narrower than fp32
  kSgemm = 1 << 3,  // on fp32
  kDgemm = 1 << 4,  // on fp64
  kTranscendental = 1 << 5,
  kNotTranscendental = 1 << 6,  // any other VALU instruction
  kShiftsResult = 1 << 7,       // dst_sel or op_sel puts it in a part of the register
  kValuToScalar = 1 << 8,       // writes an SGPR, VCC or EXEC
  kUsesDpp = 1 << 9,
  kPermlane = 1 << 10,
  kReadLane = 1 << 11,  // v_readlane and v_readfirstlane
  kWriteLane = 1 << 12,
  kDivFmas = 1 << 13,
  kFma64 = 1 << 14,
  kVmem = 1 << 15,
  kDs = 1 << 16,
  kWideStore = 1 << 17,            // of more than two dwords; an atomic too
  kWideStoreSgprOffset = 1 << 18,  // the same, to a buffer with its offset in an SGPR
  kSalu = 1 << 19,
  kReadsM0Early = 1 << 20,  // global and scratch loads into LDS, add-TID, s_movrel and s_sendmsg
  kSetReg = 1 << 21,
  kGetReg = 1 << 22,
  kSetsVskip = 1 << 23,

  kValu = kPlainValu | kDot,
  kMfma = kXdl | kSgemm | kDgemm,
  kMemory = kVmem | kDs,
};

// Those that an opcode has whatever its operands. This reads the name, so ask once for each opcode.
uint32_t classes_of(const Opcode& opcode);
// All of them, given those of the opcode.
uint32_t classes_of(const Instruction& instruction, uint32_t opcode_classes);

enum class Role : uint8_t {
  None,
  // Vector registers
  Writes,
  Reads,
  ReadsOrWrites,
  ReadsOrKeeps,  // with a destination of which a part stays
  Factors,       // A and B, with a sparse matrix's index and the scales
  Addend,        // C
  StoreData,
  // Scalar registers
  ScalarWrites,
  ScalarReads,
  Constants,  // those read as data, not as a carry or the mask of v_cndmask
  LaneSelect,
  Vcc,
  Exec,
  M0,
  HardwareRegister,  // of s_setreg and s_getreg, numbered as if it were an SGPR
};

constexpr bool is_vector(Role role) { return role != Role::None && role < Role::ScalarWrites; }

struct Registers {
  std::array<Operand, kMaxSources + 2> operands;
  int count = 0;

  const Operand* begin() const { return operands.data(); }
  const Operand* end() const { return operands.data() + count; }
};

Registers registers_of(const Instruction& instruction, uint32_t classes, Role role);

}  // namespace attest::executor::wait_states
