// A vector ALU opcode is a function of one lane. Its parameter and result types say how operands are read:
//
//     alu.add("v_add_f32", [](float a, float b) { return a + b; });
//
// A `bool` parameter is a lane mask, a `bool` result a comparison, and a last LaneContext parameter is no operand.
// The EXEC mask, scalar sources, signs, clamp, op_sel, DPP and SDWA are handled for all of them in vector_alu.cpp.
#pragma once

#include <initializer_list>
#include <utility>

#include "attest/kernels/executor/isa/floats.hpp"
#include "attest/kernels/executor/isa/lanes.hpp"
#include "attest/kernels/executor/isa/opcodes.hpp"

namespace attest::executor {

// A result with a carry, or another bit for a lane mask.
template <class T>
struct Flagged {
  T value;
  bool flag;
};

// A result that is yet to be rounded to fp16, where it overflows as the wave's mode says.
struct ToHalf {
  float value;
};

template <class T>
inline constexpr Type kTypeOf = sizeof(T) == 2 ? Type::B16 : Type::B32;
template <>
inline constexpr Type kTypeOf<uint64_t> = Type::B64;
template <>
inline constexpr Type kTypeOf<int64_t> = Type::I64;
template <>
inline constexpr Type kTypeOf<Half> = Type::F16;
template <>
inline constexpr Type kTypeOf<ToHalf> = Type::F16;
template <>
inline constexpr Type kTypeOf<BFloat16> = Type::BF16;
template <>
inline constexpr Type kTypeOf<float> = Type::F32;
template <>
inline constexpr Type kTypeOf<double> = Type::F64;
template <>
inline constexpr Type kTypeOf<bool> = Type::Mask;
template <>
inline constexpr Type kTypeOf<LaneContext> = Type::None;
template <class T>
inline constexpr Type kTypeOf<Flagged<T>> = kTypeOf<T>;

template <class T, size_t kPosition>
ATTEST_INLINE T read_lane(const LaneRows& rows, int lane) {
  if constexpr (kTypeOf<T> == Type::None) {
    return rows.context;
  } else if constexpr (sizeof(T) == 8) {
    return std::bit_cast<T>(rows.src[kPosition][0][lane] | uint64_t{rows.src[kPosition][1][lane]} << 32);
  } else if constexpr (sizeof(T) == 4) {
    return std::bit_cast<T>(rows.src[kPosition][0][lane]);
  } else {
    return static_cast<T>(rows.src[kPosition][0][lane]);
  }
}

template <class T>
ATTEST_INLINE void write_lane(const LaneRows& rows, int lane, T value) {
  if constexpr (std::is_same_v<T, bool>) {
    (*rows.flags)[lane] = value ? ~0U : 0;
  } else if constexpr (std::is_floating_point_v<T>) {
    write_lane(rows, lane, bits_of(canonical(value)));
  } else if constexpr (std::is_same_v<T, ToHalf>) {
    write_lane(rows, lane, Half::nearest(value.value, rows.context.saturates));
  } else if constexpr (requires { value.flag; }) {
    write_lane(rows, lane, value.value);
    write_lane(rows, lane, value.flag);
  } else if constexpr (sizeof(T) == 8) {
    rows.dst[0][lane] = static_cast<uint32_t>(value);
    rows.dst[1][lane] = static_cast<uint32_t>(value >> 32);
  } else if constexpr (sizeof(T) == 4) {
    rows.dst[0][lane] = std::bit_cast<uint32_t>(value);
  } else {
    rows.dst[0][lane] = static_cast<uint16_t>(value);
  }
}

template <class Body, class Call = decltype(&Body::operator())>
struct LaneLoop;

template <class Body, class Result, class... Parameters>
struct LaneLoop<Body, Result (Body::*)(Parameters...) const> {
  static constexpr Type kResult = kTypeOf<Result>;
  static constexpr std::array<Type, sizeof...(Parameters)> kParameters{kTypeOf<Parameters>...};

  template <size_t... kPositions>
  ATTEST_INLINE static void step(const LaneRows& rows, int lane, std::index_sequence<kPositions...> /*positions*/) {
    write_lane(rows, lane, Body{}(read_lane<Parameters, kPositions>(rows, lane)...));
  }

  ATTEST_INLINE static void run(const LaneRows& shared) {
    const LaneRows rows = shared;  // no store can alias a copy
    ATTEST_EACH_LANE(lane) step(rows, lane, std::index_sequence_for<Parameters...>());
  }
};

class VectorAlu {
 public:
  explicit VectorAlu(OpcodeTable& table) : table_(table) {}

  template <class Body>
  Opcode& add(std::string_view name, Body /*body*/, uint32_t traits = 0) {
    using Loop = LaneLoop<Body>;
    return add(name, LaneFunction::compiled<Loop::run>(), Loop::kParameters, Loop::kResult, traits);
  }

  // Another name for an opcode added earlier.
  Opcode& alias(std::string_view name, std::string_view original, uint32_t traits = 0);
  // The opcode that applies `original` to both halves of each operand.
  void packed(std::string_view name, std::string_view original);

 private:
  Opcode& add(std::string_view name, const LaneFunction& lanes, std::span<const Type> parameters, Type result,
              uint32_t traits);

  OpcodeTable& table_;
};

}  // namespace attest::executor
