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

using Quad = uint32_t __attribute__((vector_size(16)));
using Quads = uint32_t __attribute__((vector_size(64), may_alias));

// Fills `kDwords` registers in every lane, from the bytes at `place_of(lane)`. Sixteen lanes turn at once.
template <int kDwords, class PlaceOf>
ATTEST_INLINE void load_registers(PlaceOf place_of, Row* registers) {
  for (int first = 0; first < kLanes; first += 16) {
    Quads of_lanes[4];
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) {
      Quad quads[4] = {};
#pragma GCC unroll 4
      for (int part = 0; part < 4; ++part)
        std::memcpy(&quads[part], place_of(first + 4 * part + i), size_t{4} * kDwords);
      of_lanes[i] = __builtin_shufflevector(__builtin_shufflevector(quads[0], quads[1], 0, 1, 2, 3, 4, 5, 6, 7),
                                            __builtin_shufflevector(quads[2], quads[3], 0, 1, 2, 3, 4, 5, 6, 7), 0, 1,
                                            2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    }
    const auto store = [&](int dword, const Quads& a, const Quads& b) {
      auto* rows = reinterpret_cast<Quads*>(&registers[dword][first]);
      rows[0] = __builtin_shufflevector(a, b, 0, 1, 16, 17, 4, 5, 20, 21, 8, 9, 24, 25, 12, 13, 28, 29);
      if (dword + 1 < kDwords)
        rows[kLanes / 16] = __builtin_shufflevector(a, b, 2, 3, 18, 19, 6, 7, 22, 23, 10, 11, 26, 27, 14, 15, 30, 31);
    };
    const auto& [a, b, c, d] = of_lanes;
    store(0, __builtin_shufflevector(a, b, 0, 16, 1, 17, 4, 20, 5, 21, 8, 24, 9, 25, 12, 28, 13, 29),
          __builtin_shufflevector(c, d, 0, 16, 1, 17, 4, 20, 5, 21, 8, 24, 9, 25, 12, 28, 13, 29));
    if (kDwords <= 2) continue;
    store(2, __builtin_shufflevector(a, b, 2, 18, 3, 19, 6, 22, 7, 23, 10, 26, 11, 27, 14, 30, 15, 31),
          __builtin_shufflevector(c, d, 2, 18, 3, 19, 6, 22, 7, 23, 10, 26, 11, 27, 14, 30, 15, 31));
  }
}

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
