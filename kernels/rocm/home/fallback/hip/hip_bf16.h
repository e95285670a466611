// The common part of HIP's bfloat16 interface, on the compiler's own type. Every operation rounds to nearest even.
#pragma once
#include <hip/hip_runtime.h>

#include <type_traits>

#define ATTEST_BF16 __host__ __device__ inline

struct __hip_bfloat16_raw {
  unsigned short x;
};

struct __hip_bfloat16 {
  __hip_bfloat16() = default;
  ATTEST_BF16 constexpr __hip_bfloat16(__hip_bfloat16_raw raw) : bits(raw.x) {}
  template <typename T, typename = std::enable_if_t<std::is_arithmetic<T>::value || std::is_same<T, __bf16>::value>>
  ATTEST_BF16 __hip_bfloat16(T value) {
#ifdef __HIP_DEVICE_COMPILE__
    bits = __builtin_bit_cast(unsigned short, static_cast<__bf16>(value));
#else
    // The host's conversion would need a routine that libgcc has only from GCC 13 on.
    const double wide = static_cast<double>(value);
    const float narrow = static_cast<float>(wide);
    unsigned word = __builtin_bit_cast(unsigned, narrow);
    // Round to odd first, so that rounding twice does no harm.
    if (narrow != wide && word % 2 == 0) word += __builtin_fabs(narrow) > __builtin_fabs(wide) ? -1 : 1;
    bits = __builtin_isnan(narrow) ? (word >> 16) | 0x40 : (word + 0x7fff + ((word >> 16) & 1)) >> 16;
#endif
  }
  ATTEST_BF16 operator float() const { return __builtin_bit_cast(float, unsigned{bits} << 16); }
  ATTEST_BF16 operator __hip_bfloat16_raw() const { return {bits}; }

  unsigned short bits;
};

struct alignas(4) __hip_bfloat162 {
  __hip_bfloat162() = default;
  ATTEST_BF16 constexpr __hip_bfloat162(__hip_bfloat16 low, __hip_bfloat16 high) : x(low), y(high) {}

  __hip_bfloat16 x, y;
};

ATTEST_BF16 float __bfloat162float(__hip_bfloat16 a) { return a; }
ATTEST_BF16 __hip_bfloat16 __float2bfloat16(float a) { return a; }
ATTEST_BF16 __hip_bfloat16 __double2bfloat16(double a) { return a; }
ATTEST_BF16 unsigned short __bfloat16_as_ushort(__hip_bfloat16 a) { return a.bits; }
ATTEST_BF16 short __bfloat16_as_short(__hip_bfloat16 a) { return static_cast<short>(a.bits); }
ATTEST_BF16 __hip_bfloat16 __ushort_as_bfloat16(unsigned short a) { return __hip_bfloat16_raw{a}; }
ATTEST_BF16 __hip_bfloat16 __short_as_bfloat16(short a) { return __ushort_as_bfloat16(a); }
ATTEST_BF16 float2 __bfloat1622float2(__hip_bfloat162 a) { return {float(a.x), float(a.y)}; }
ATTEST_BF16 __hip_bfloat162 __float22bfloat162_rn(float2 a) { return {a.x, a.y}; }
ATTEST_BF16 __hip_bfloat162 __float2bfloat162_rn(float a) { return {a, a}; }
ATTEST_BF16 __hip_bfloat162 __floats2bfloat162_rn(float a, float b) { return {a, b}; }
ATTEST_BF16 __hip_bfloat162 __bfloat162bfloat162(__hip_bfloat16 a) { return {a, a}; }
ATTEST_BF16 __hip_bfloat162 __halves2bfloat162(__hip_bfloat16 a, __hip_bfloat16 b) { return {a, b}; }
ATTEST_BF16 __hip_bfloat16 __low2bfloat16(__hip_bfloat162 a) { return a.x; }
ATTEST_BF16 __hip_bfloat16 __high2bfloat16(__hip_bfloat162 a) { return a.y; }
ATTEST_BF16 float __low2float(__hip_bfloat162 a) { return a.x; }
ATTEST_BF16 float __high2float(__hip_bfloat162 a) { return a.y; }

#define ATTEST_BF16_ARITHMETIC(name, op)                                                                    \
  ATTEST_BF16 __hip_bfloat16 name(__hip_bfloat16 a, __hip_bfloat16 b) { return float(a) op float(b); }      \
  ATTEST_BF16 __hip_bfloat162 name##2(__hip_bfloat162 a, __hip_bfloat162 b) {                               \
    return {name(a.x, b.x), name(a.y, b.y)};                                                                \
  }                                                                                                         \
  ATTEST_BF16 __hip_bfloat16 operator op(__hip_bfloat16 a, __hip_bfloat16 b) { return name(a, b); }         \
  ATTEST_BF16 __hip_bfloat162 operator op(__hip_bfloat162 a, __hip_bfloat162 b) { return name##2(a, b); }   \
  ATTEST_BF16 __hip_bfloat16& operator op## = (__hip_bfloat16 & a, __hip_bfloat16 b) { return a = a op b; } \
  ATTEST_BF16 __hip_bfloat162& operator op## = (__hip_bfloat162 & a, __hip_bfloat162 b) { return a = a op b; }
ATTEST_BF16_ARITHMETIC(__hadd, +)
ATTEST_BF16_ARITHMETIC(__hsub, -)
ATTEST_BF16_ARITHMETIC(__hmul, *)
ATTEST_BF16_ARITHMETIC(__hdiv, /)
#undef ATTEST_BF16_ARITHMETIC

ATTEST_BF16 __hip_bfloat16 __hneg(__hip_bfloat16 a) { return __ushort_as_bfloat16(a.bits ^ 0x8000); }
ATTEST_BF16 __hip_bfloat16 __habs(__hip_bfloat16 a) { return __ushort_as_bfloat16(a.bits & 0x7fff); }
ATTEST_BF16 __hip_bfloat16 operator-(__hip_bfloat16 a) { return __hneg(a); }
ATTEST_BF16 __hip_bfloat16 __hmax(__hip_bfloat16 a, __hip_bfloat16 b) { return __builtin_fmaxf(a, b); }
ATTEST_BF16 __hip_bfloat16 __hmin(__hip_bfloat16 a, __hip_bfloat16 b) { return __builtin_fminf(a, b); }
ATTEST_BF16 __hip_bfloat16 __hfma(__hip_bfloat16 a, __hip_bfloat16 b, __hip_bfloat16 c) {
  return __builtin_fmaf(a, b, c);
}
ATTEST_BF16 __hip_bfloat162 __hfma2(__hip_bfloat162 a, __hip_bfloat162 b, __hip_bfloat162 c) {
  return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)};
}

#undef ATTEST_BF16
