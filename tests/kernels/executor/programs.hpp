// Ordinary C++ that programs_test.cpp compiles for the host and for both architectures.
// It includes nothing, because the device side has no standard library.
#pragma once

#ifdef __HIP__
#define PORTABLE __attribute__((device))
#else
#define PORTABLE
#endif

namespace attest::executor::programs {

using U64 = unsigned long long;
using I64 = long long;

template <class To, class From>
PORTABLE To cast(From value) {
  return __builtin_bit_cast(To, value);
}

PORTABLE inline U64 mix(U64 hash, U64 value) { return (hash ^ value) * 0x9E3779B97F4A7C15 + (hash >> 29); }

// NaN payloads differ from machine to machine.
PORTABLE inline U64 bits(float value) { return __builtin_isnan(value) ? 1 : cast<unsigned>(value); }
PORTABLE inline U64 bits(double value) { return __builtin_isnan(value) ? 1 : cast<U64>(value); }

PORTABLE inline U64 integer_division(U64 a, U64 b) {
  const U64 wide = (b >> a % 61 & ~U64{2}) | 4;
  const auto narrow = static_cast<unsigned>(wide);
  U64 hash = mix(a / wide, a % wide);
  hash = mix(hash, static_cast<I64>(a) / static_cast<I64>(wide));
  hash = mix(hash, static_cast<unsigned>(a) / narrow);
  return mix(hash, static_cast<int>(a) % static_cast<int>(narrow));
}

PORTABLE inline U64 float_division(U64 a, U64 b) {
  return bits(cast<float>(static_cast<unsigned>(a >> 32)) / cast<float>(static_cast<unsigned>(b >> 32)));
}

PORTABLE inline U64 double_division(U64 a, U64 b) { return bits(cast<double>(a) / cast<double>(b)); }

PORTABLE inline U64 square_roots(U64 a, U64 b) {
  return mix(bits(__builtin_sqrt(cast<double>(a))), bits(__builtin_sqrtf(cast<float>(static_cast<unsigned>(b >> 32)))));
}

PORTABLE inline U64 conversions(U64 a, U64 b) {
  const double real = static_cast<double>(static_cast<I64>(a) >> b % 64) / 8;
  U64 hash = mix(bits(static_cast<float>(a)), bits(static_cast<double>(b)));
  hash = mix(hash, static_cast<I64>(real));
  hash = mix(hash, static_cast<I64>(static_cast<float>(real)));
  hash = mix(hash, bits(__builtin_floor(real) + __builtin_rint(real) * __builtin_ceil(real)));
  return mix(hash, bits(static_cast<float>(cast<double>(a))));
}

PORTABLE inline U64 bit_tricks(U64 a, U64 b) {
  U64 hash = mix(__builtin_popcountll(a), __builtin_clzll(b | 1) + 64 * __builtin_ctzll(a | U64{1} << 40));
  hash = mix(hash, __builtin_bswap64(a));
  hash = mix(hash, a << b % 64 | a >> (-b % 64));
  hash = mix(hash, static_cast<U64>(static_cast<__uint128_t>(a) * b >> 64));
  return mix(hash, (a & ~b) ^ (b | hash));
}

PORTABLE inline U64 narrow_integers(U64 a, U64 b) {
  U64 result = 0;
  for (int shift = 0; shift < 64; shift += 16) {
    const auto x = static_cast<short>(a >> shift);
    const auto y = static_cast<signed char>(b >> (shift + 8));
    const auto z = static_cast<unsigned char>(b >> shift);
    result |= U64{static_cast<unsigned short>((x < y ? x * z : (x >> z % 16) - y) + z / 7)} << shift;
  }
  return result;
}

PORTABLE inline U64 divergent_loops(U64 a, U64 b) {
  U64 hash = 0;
  for (U64 n = a % 500 + 1; n != 1; n = n % 2 == 0 ? n / 2 : 3 * n + 1) {
    if (n % 7 == b % 7) continue;
    hash = mix(hash, n);
    if (hash % 101 == 0) break;
  }
  return hash;
}

PORTABLE inline U64 sort_on_the_stack(U64 a, U64 b) {
  constexpr int kCount = 70;
  unsigned values[kCount];
  for (int i = 0; i < kCount; ++i) {
    const auto value = static_cast<unsigned>(a = mix(a, i));
    int place = i;
    for (; place > 0 && values[place - 1] > value; --place) values[place] = values[place - 1];
    values[place] = value;
  }
  return values[b % kCount];
}

[[gnu::noinline]] PORTABLE inline void accumulate(U64* total, U64 value, unsigned depth) {
  if (depth > 0) accumulate(total, value * 3, depth - 1);
  *total = mix(*total, value);
}

PORTABLE inline U64 calls_and_constants(U64 a, U64 b) {
  static constexpr unsigned short kPrimes[] = {2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53, 59, 61, 67};
  U64 total = kPrimes[a % 19];
  accumulate(&total, a, b % 4);
  return total;
}

#define EACH_PROGRAM(apply)                                                                                   \
  apply(integer_division) apply(float_division) apply(double_division) apply(square_roots) apply(conversions) \
      apply(bit_tricks) apply(narrow_integers) apply(divergent_loops) apply(sort_on_the_stack)                \
          apply(calls_and_constants)

}  // namespace attest::executor::programs
