// fp64 functions from + * / and fma alone, so that every GPU gives the same bits. Each is good to a few ulps.
#pragma once

#include "platform.hpp"

namespace attest::hip {

inline constexpr double kInfinity = __builtin_inf();
inline constexpr double kLn2 = 0x1.62e42fefa39efp-1;

template <class To, class From>
DEVICE To bit_cast(From value) {
  return __builtin_bit_cast(To, value);
}

template <class T>
DEVICE T min(T a, T b) {
  return b < a ? b : a;
}

// A NaN in `a` stays.
template <class T>
DEVICE T max(T a, T b) {
  return b > a ? b : a;
}

DEVICE double abs(double x) { return __builtin_fabs(x); }
DEVICE double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }

DEVICE double from_high_word(uint32_t word) { return bit_cast<double>(Vector<uint32_t, 2>{0, word}); }
DEVICE uint32_t high_word(double value) { return bit_cast<Vector<uint32_t, 2>>(value).y; }
DEVICE double power_of_two(int exponent) { return from_high_word((exponent + 1023) << 20); }

// e^x = 2^exponent * (1 + excess)
struct Exponential {
  int exponent;
  double excess;
};

DEVICE Exponential split_exp(double x) {
  constexpr double kIntegerShift = 0x1.8p52;
  const double shifted = fma(x, 1 / kLn2, kIntegerShift);
  const double whole = shifted - kIntegerShift;
  const double rest = fma(whole, -0x1.abc9e3b39803fp-56, fma(whole, -kLn2, x));
  double coefficient = 6227020800;  // 13!
  double series = 1 / coefficient;
#pragma unroll
  for (int order = 13; order > 1; --order) {
    coefficient /= order;
    series = fma(series, rest, 1 / coefficient);
  }
  return {static_cast<int>(bit_cast<uint64_t>(shifted)), series * rest};
}

DEVICE double exp(double x) {
  const auto [exponent, excess] = split_exp(min(max(x, -750.0), 710.0));
  // In two steps, to reach the subnormal numbers and infinity.
  const double first = power_of_two(exponent >> 1);
  return fma(excess, first, first) * power_of_two(exponent - (exponent >> 1));
}

DEVICE double tanh(double x) {
  const auto [exponent, excess] = split_exp(2 * min(abs(x), 20.0));
  const double power = power_of_two(exponent);
  const double expm1 = fma(power, excess, power - 1);
  return __builtin_copysign(expm1 / (expm1 + 2), x);
}

// For a positive normal number.
DEVICE double log(double x) {
  const int exponent = static_cast<int>(high_word(x * 0x1.6a09e667f3bcdp0) >> 20) - 1023;
  const double mantissa = x * power_of_two(-exponent);
  const double ratio = (mantissa - 1) / (mantissa + 1);
  double series = 0;
#pragma unroll
  for (int order = 23; order > 0; order -= 2) series = fma(series, ratio * ratio, 2.0 / order);
  return fma(exponent, kLn2, series * ratio);
}

// Combines the values of the four lanes that share a row. All four get the same bits.
template <class Combine>
DEVICE double across_row(double value, Combine combine) {
#pragma unroll
  for (int flip = 1; flip <= 2; ++flip) {
    const auto words = bit_cast<Vector<int, 2>>(value);
    value = combine(value, bit_cast<double>(Vector<int, 2>{from_quarter(words.x, flip), from_quarter(words.y, flip)}));
  }
  return value;
}

DEVICE double row_sum(double value) {
  return across_row(value, [](double a, double b) { return a + b; });
}

DEVICE double row_max(double value) {
  return across_row(value, [](double a, double b) { return max(a, b); });
}

}  // namespace attest::hip
