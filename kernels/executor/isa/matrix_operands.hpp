// The operands of the matrix instructions, D = A B + C on square tiles of side N, and where their elements lie.
//
// Lane l holds row l % N of A and column l % N of B, for the (l / N)th run of k. Of C and D it holds column l % N.
// Unpacking each lane's elements into rows therefore leaves B's columns side by side, and nothing is transposed.
#pragma once

#include "attest/kernels/executor/isa/bits.hpp"
#include "attest/kernels/executor/isa/vector_alu.hpp"

namespace attest::executor::matrix {

// The first five as cbsz and blgp number them.
enum class Format : uint8_t { Fp8, Bf8, Fp6, Bf6, Fp4, Int8, F16, BF16, XF32, F32 };

constexpr int element_bits(Format format) {
  constexpr int kOfFormat[] = {8, 8, 6, 6, 4, 8, 16, 16, 32, 32};
  return kOfFormat[static_cast<int>(format)];
}

// An opcode's parameter, and the format that it gives to source 0 or 1.
constexpr U32 formats(Format a, Format b) { return static_cast<U32>(a) | static_cast<U32>(b) << 8; }
constexpr Format factor_format(U32 formats, int source) { return static_cast<Format>(formats >> 8 * source & 0xFF); }

// Which row of the result each register holds in each lane.
constexpr int result_row(int side, int index, int lane) {
  return index / 4 * (4 * kLanes / side) + lane / side * 4 + index % 4;
}

struct Place {
  int element;
  int first_lane;  // that of the first row of A, or the first column of B
};

// A run of k fills at most four registers, or six with 6-bit elements. In a factor of eight registers, the last four
// therefore go on where the first four of the last lanes end.
constexpr int run_length(Format format, int elements) {
  return elements * element_bits(format) == 8 * 32 ? elements / 2 : elements;
}
constexpr Place place_of(int k, int side, int run_length) {
  const int run = k / run_length;
  const int runs = kLanes / side;
  return {run / runs * run_length + k % run_length, run % runs * side};
}

// The elements of A or B as fp32, which holds each exactly.
struct Factor {
  std::array<Row, 32> elements;
  int count;  // in each lane
  Format format;
};

extern const PerLevel<Arch, const Row*, int, Factor&> kUnpack;

ATTEST_INLINE void read_factor(Wave& wave, const Operand& source, Format format, Factor& factor) {
  if (!source.is_vector()) stop_unmodelled("a constant matrix factor");
  factor.format = format;
  kUnpack[wave.level](wave.arch, wave.rows(source), source.count, factor);
}

// C in `spare` if it is a constant, or if D overlaps it in part.
ATTEST_INLINE const Row* read_addend(Wave& wave, const Instruction& instruction, int dwords, Row* spare) {
  const Operand& c = instruction.src[2];
  const Operand& d = instruction.dst[0];
  if (c.is_vector() && (c.index == d.index || !c.overlaps(d))) return wave.rows(c);
  for (int row = 0; row < d.count; ++row) {
    if (c.is_vector()) {
      spare[row] = wave.rows(c)[row];
    } else {
      splat(spare[row], wave.words(c)[row % dwords]);
    }
  }
  return spare;
}

inline constexpr int kStrip = 16;  // columns in one host vector, or in as many as it takes
using Strip = float __attribute__((vector_size(4 * kStrip), may_alias));

ATTEST_INLINE const Strip& strip(const Row& row, int lane) { return *reinterpret_cast<const Strip*>(&row[lane]); }

ATTEST_INLINE void add_product(Strip& sum, float a, const Strip& b) {
#if __has_builtin(__builtin_elementwise_fma)
  sum = __builtin_elementwise_fma(a - Strip{}, b, sum);
#else
#pragma omp simd
  for (int i = 0; i < kStrip; ++i) sum[i] = std::fma(a, b[i], sum[i]);
#endif
}

// Where the sum of products meets C.
enum class Accumulation {
  Once,      // narrow floats: hardware keeps a wide sum, so one rounding into C is the closest cheap model
  EachStep,  // fp32: a chain of fused multiply-adds, whose sum began with C
  Integer,   // sums of 8-bit products are exact in fp32
};

template <Accumulation kHow>
ATTEST_INLINE void store_strip(const Strip& products, const Row& c, Row& d, int first_lane) {
  if (kHow == Accumulation::Integer) {
    U32* sums = &d[first_lane];
    for (int lane = 0; lane < kStrip; ++lane) sums[lane] = c[first_lane + lane] + static_cast<I32>(products[lane]);
  } else {
    const Strip sum = kHow == Accumulation::Once ? products + strip(c, first_lane) : products;
    *reinterpret_cast<Strip*>(&d[first_lane]) =
        sum == sum ? sum : kNan<float> - Strip{};  // NOLINT(misc-redundant-expression): NaN test
  }
}

}  // namespace attest::executor::matrix
