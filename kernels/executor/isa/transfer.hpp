// What loads, stores and atomics do in every kind of memory: widths, and the move between lanes and bytes.
#pragma once

#include <algorithm>
#include <cstring>
#include <span>
#include <string_view>

#include "attest/kernels/executor/isa/lanes.hpp"

namespace attest::executor {

// How many bytes each lane moves, and where in the register a narrow value lies. It is an opcode's parameter.
struct Width {
  uint8_t bytes = 4;
  bool sign_extend = false;
  bool high_half = false;
  uint8_t atomic = 0;  // a position in atomic_operations()

  int dwords() const { return (bytes + 3) / 4; }
  uint32_t parameter() const { return std::bit_cast<uint32_t>(*this); }
  static Width of(const Instruction& instruction) { return std::bit_cast<Width>(instruction.immediate); }
};

// Each lane's bytes, as they lie in memory.
using LaneWords = std::array<uint32_t, 4>;
struct alignas(64) LaneBytes : std::array<LaneWords, kLanes> {};

void bytes_to_registers(const LaneBytes& bytes, Width width, LaneMask lanes, Row* registers);
void registers_to_bytes(const Row* registers, Width width, LaneBytes& bytes);

// Calls `body` with the width as a constant, so that its copies are single moves.
template <class Body>
ATTEST_INLINE void with_constant_bytes(uint32_t bytes, Body body) {
  switch (bytes) {
    case 4:
      return body(std::integral_constant<uint32_t, 4>());
    case 8:
      return body(std::integral_constant<uint32_t, 8>());
    case 16:
      return body(std::integral_constant<uint32_t, 16>());
    default:
      return body(bytes);
  }
}

struct AtomicOperation {
  std::string_view memory_name;  // after global_atomic_, flat_atomic_ or buffer_atomic_; empty if there is none
  std::string_view lds_name;     // after ds_
  uint8_t bytes;
  bool compares;  // takes a second operand
  // `lane` holds the operand, then the expected value, and receives the old value.
  void (*apply)(void* memory, LaneWords& lane);
  uint64_t magnitude_bits = 0;  // of the operand, if this is a floating-point addition
  // Device memory has a rule of its own for denormals.
  void (*apply_to_device)(void* memory, LaneWords& lane) = apply;

  bool adds_zero(const LaneWords& lane) const {
    return magnitude_bits != 0 && ((lane[0] | uint64_t{lane[1]} << 32) & magnitude_bits) == 0;
  }
};

std::span<const AtomicOperation> atomic_operations();

}  // namespace attest::executor
