// Integer operations that the scalar and the vector ALU share.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "attest/kernels/executor/host.hpp"

namespace attest::executor {

using U16 = uint16_t;
using I16 = int16_t;
using U32 = uint32_t;
using I32 = int32_t;
using U64 = uint64_t;
using I64 = int64_t;

template <class T>
inline constexpr U32 kBits = 8 * sizeof(T);

// Only the low bits of a shift count matter. Signed values shift right arithmetically.
template <class T>
ATTEST_INLINE T shift_left(T value, U32 count) {
  return static_cast<T>(value << (count % kBits<T>));
}
template <class T>
ATTEST_INLINE T shift_right(T value, U32 count) {
  return static_cast<T>(value >> (count % kBits<T>));
}

template <class T>
ATTEST_INLINE T bit_field(T value, U32 offset, U32 width) {
  const T shifted = shift_right(value, offset);
  if (width >= kBits<T>) return shifted;
  return width == 0 ? 0 : shift_right(shift_left(shifted, -width), -width);
}

template <class T>
ATTEST_INLINE T bit_mask(U32 width, U32 offset) {
  return shift_left(shift_left(T{1}, width) - 1, offset);
}

template <class T>
ATTEST_INLINE T reversed_bits(T value) {
  T result = 0;
  for (U32 bit = 0; bit < kBits<T>; ++bit) result = result << 1 | (value >> bit & 1);
  return result;
}

// The searches give -1 where there is nothing to find.
template <class T>
ATTEST_INLINE I32 lowest_one(T value) {
  return value == 0 ? -1 : std::countr_zero(value);
}
template <class T>
ATTEST_INLINE I32 leading_zeros(T value) {
  return value == 0 ? -1 : std::countl_zero(value);
}
template <class T>
ATTEST_INLINE I32 leading_sign_bits(T value) {
  return leading_zeros(static_cast<std::make_unsigned_t<T>>(value < 0 ? ~value : value));
}

template <class T>
ATTEST_INLINE T high_product(T a, T b) {
  using Wide = std::conditional_t<std::is_signed_v<T>, I64, U64>;
  return static_cast<T>(Wide{a} * b >> 32);
}

template <class T>
ATTEST_INLINE T saturated(I64 value) {
  return static_cast<T>(std::clamp<I64>(value, std::numeric_limits<T>::min(), std::numeric_limits<T>::max()));
}

}  // namespace attest::executor
