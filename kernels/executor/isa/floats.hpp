// Floating-point helpers that vectorise, and that give the same bits on every host and in either denormal mode.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "attest/kernels/executor/host.hpp"

namespace attest::executor {

inline constexpr uint32_t kSignBit = 0x80000000;
inline constexpr uint32_t kInfinityBits = 0x7F800000;

ATTEST_INLINE uint32_t bits_of(float value) { return std::bit_cast<uint32_t>(value); }
ATTEST_INLINE uint64_t bits_of(double value) { return std::bit_cast<uint64_t>(value); }
ATTEST_INLINE float float_of(uint32_t bits) { return std::bit_cast<float>(bits); }
ATTEST_INLINE double float_of(uint64_t bits) { return std::bit_cast<double>(bits); }

template <class F>
inline constexpr F kNan = std::numeric_limits<F>::quiet_NaN();
template <class F>
inline constexpr F kInfinity = std::numeric_limits<F>::infinity();

// Which NaN an x86 instruction returns depends on the order in which the compiler wrote its operands.
template <class F>
ATTEST_INLINE F canonical(F value) {
  return std::isnan(value) ? kNan<F> : value;
}

ATTEST_INLINE float flushed(float value) {
  const uint32_t bits = bits_of(value);
  return float_of((bits & kInfinityBits) == 0 ? bits & kSignBit : bits);
}

ATTEST_INLINE float flushed_if(bool flushes, float value) { return flushes ? flushed(value) : value; }

// The finite, non-negative values of a format narrower than fp32.
template <int kMantissaBits, int kBias>
struct Magnitude {
  static constexpr int kShift = 23 - kMantissaBits;
  static constexpr uint32_t kRebias = uint32_t{127 - kBias} << 23;
  static constexpr uint32_t kSmallestNormal = kRebias + (1 << 23);

  ATTEST_INLINE static float decode(uint32_t code) {
    const float subnormal =
        static_cast<float>(static_cast<int32_t>(code)) * float_of(kSmallestNormal - (kMantissaBits << 23));
    return code >> kMantissaBits == 0 ? subnormal : float_of((code << kShift) + kRebias);
  }

  // To nearest even. An overflow gives a code above the largest finite one.
  ATTEST_INLINE static uint32_t encode(uint32_t bits) {
    constexpr uint32_t kUnitInLastPlace = kSmallestNormal + (kShift << 23);
    const uint32_t subnormal = bits_of(float_of(bits) + float_of(kUnitInLastPlace)) - kUnitInLastPlace;
    const uint32_t normal = (bits - kRebias + (1 << (kShift - 1)) - 1 + (bits >> kShift & 1)) >> kShift;
    return bits < kSmallestNormal ? subnormal : normal;
  }
};

ATTEST_INLINE float with_sign(float magnitude, uint32_t sign) {
  return float_of(bits_of(magnitude) | (sign & kSignBit));
}

struct Half {
  static constexpr uint32_t kInfinityCode = 0x7C00;
  static constexpr uint32_t kNanCode = 0x7E00;
  uint32_t bits;  // the upper 16 are ignored

  // Saturation leaves an infinity as it is.
  ATTEST_INLINE static Half nearest(float value, bool saturates = false) {
    const uint32_t magnitude = bits_of(value) & ~kSignBit;
    const uint32_t overflow = kInfinityCode - (saturates && magnitude != kInfinityBits ? 1 : 0);
    const uint32_t code = std::min(Magnitude<10, 15>::encode(magnitude), overflow);
    return {std::isnan(value) ? kNanCode : code | (bits_of(value) >> 16 & 0x8000)};
  }
  ATTEST_INLINE static Half toward_zero(float value) {
    const Half near = nearest(value);
    return {near.bits - (std::abs(near.value()) > std::abs(value) ? 1 : 0)};
  }
  ATTEST_INLINE float value() const {
    const uint32_t code = bits & 0x7FFF;
    const float special = code == kInfinityCode ? kInfinity<float> : kNan<float>;
    return with_sign(code >= kInfinityCode ? special : Magnitude<10, 15>::decode(code), bits << 16);
  }
};

struct BFloat16 {
  uint32_t bits;  // the upper 16 are ignored

  ATTEST_INLINE static BFloat16 nearest(float value) {
    const uint32_t wide = bits_of(value);
    return {(wide & ~kSignBit) > kInfinityBits ? 0x7FC0 : (wide + 0x7FFF + (wide >> 16 & 1)) >> 16};
  }
  ATTEST_INLINE float value() const { return float_of(bits << 16); }
};

template <class Narrow>
ATTEST_INLINE uint32_t pack(Narrow low, Narrow high) {
  return (low.bits & 0xFFFF) | high.bits << 16;
}

// fp8 has three mantissa bits and bf8 two. gfx942 has the FNUZ formats and gfx950 the OCP ones.
template <int kMantissaBits, bool kFnuz>
struct Float8 {
  using Codes = Magnitude<kMantissaBits, (1 << (6 - kMantissaBits)) - (kFnuz ? 0 : 1)>;
  static constexpr bool kHasInfinity = !kFnuz && kMantissaBits == 2;
  static constexpr uint32_t kLargest = kFnuz ? 0x7F : (kHasInfinity ? 0x7B : 0x7E);
  static constexpr uint32_t kNanCode = kFnuz ? 0x80 : 0x7F;
  uint32_t bits;  // the upper 24 are ignored

  // An infinity saturates too. Otherwise overflow gives infinity, or NaN in a format that has none.
  ATTEST_INLINE static Float8 nearest(float value, bool saturates = false) {
    const uint32_t code = std::min(Codes::encode(bits_of(value) & ~kSignBit), kLargest + (saturates ? 0 : 1));
    const uint32_t sign = kFnuz && code == 0 ? 0 : bits_of(value) >> 24 & 0x80;
    return {std::isnan(value) ? kNanCode : code | sign};
  }
  ATTEST_INLINE float value() const {
    const uint32_t code = bits & 0x7F;
    if (kHasInfinity && code == kLargest + 1) return with_sign(kInfinity<float>, bits << 24);
    if (kFnuz ? (bits & 0xFF) == kNanCode : code > kLargest) return kNan<float>;
    return with_sign(Codes::decode(code), bits << 24);
  }
};

// A NaN loses to a number, and -0 is less than +0.
template <class F>
ATTEST_INLINE F maximum(F a, F b) {
  const F larger = a > b || std::isnan(b) ? a : b;
  return a == b ? float_of(bits_of(a) & bits_of(b)) : larger;
}

template <class F>
ATTEST_INLINE F minimum(F a, F b) {
  const F smaller = a < b || std::isnan(b) ? a : b;
  return a == b ? float_of(bits_of(a) | bits_of(b)) : smaller;
}

// Truncates and saturates; a NaN gives 0.
template <class Integer, class F>
ATTEST_INLINE Integer to_integer(F value) {
  using Limits = std::numeric_limits<Integer>;
  if (std::isnan(value)) return 0;
  if (value <= static_cast<F>(Limits::min())) return Limits::min();
  return value >= static_cast<F>(Limits::max()) ? Limits::max() : static_cast<Integer>(value);
}

}  // namespace attest::executor
