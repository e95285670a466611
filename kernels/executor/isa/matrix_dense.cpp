// Dense MFMA, in the fast form unless the launch asks for the exact one.
#include <immintrin.h>

#include "attest/kernels/executor/isa/matrix.hpp"
#include "attest/kernels/executor/workgroup.hpp"

namespace attest::executor::matrix {
namespace {

struct Tiles {
  const Row* a;
  const Row* b;
  const Row* c;
  Row* d;
  int elements;
};

// Four registers of D, in sixteen lanes: four consecutive rows of the tile.
template <int kSide, Accumulation kHow>
ATTEST_INLINE void multiply_block(const Tiles& tiles, int first_register, int first_lane) {
  const int first_row = result_row(kSide, first_register, first_lane);
  Strip sums[4] = {};
  if (kHow == Accumulation::EachStep) {
    for (int i = 0; i < 4; ++i) sums[i] = strip(tiles.c[first_register + i], first_lane);
  }
  for (int element = 0; element < tiles.elements; ++element) {
#pragma GCC unroll 4
    for (int run = 0; run < kLanes; run += kSide) {
      const Strip& b = strip(tiles.b[element], run + first_lane % kSide);
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i) add_product(sums[i], float_of(tiles.a[element][run + first_row + i]), b);
    }
  }
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) {
    store_strip<kHow>(sums[i], tiles.c[first_register + i], tiles.d[first_register + i], first_lane);
  }
}

template <int kSide, Accumulation kHow>
ATTEST_INLINE void multiply(const Tiles& shared) {
  const Tiles tiles = shared;
  for (int first_register = 0; first_register < kSide * kSide / kLanes; first_register += 4) {
    for (int first_lane = 0; first_lane < kLanes; first_lane += kStrip) {
      multiply_block<kSide, kHow>(tiles, first_register, first_lane);
    }
  }
}

// The same sums in the same order, sixteen at a time: so many keep both multipliers busy, and share their loads.
template <int kSide>
ATTEST_AVX512 ATTEST_INLINE void multiply_wide_block(const Tiles& tiles, int first_register, int first_lane) {
  constexpr int kStrips = kLanes / kSide;
  constexpr int kSums = 16;
  const auto register_of = [=](int sum) { return first_register + sum / kStrips; };
  const auto lane_of = [=](int sum) { return first_lane + sum % kStrips * kStrip; };
  __m512 sums[kSums] = {};
  for (int element = 0; element < tiles.elements; ++element) {
#pragma GCC unroll 4
    for (int run = 0; run < kLanes; run += kSide) {
#pragma GCC unroll 16
      for (int i = 0; i < kSums; ++i) {
        const float a = float_of(tiles.a[element][run + result_row(kSide, register_of(i), lane_of(i))]);
        sums[i] = _mm512_fmadd_ps(_mm512_set1_ps(a), strip(tiles.b[element], run + lane_of(i) % kSide), sums[i]);
      }
    }
  }
#pragma GCC unroll 16
  for (int i = 0; i < kSums; ++i) {
    constexpr int kReplaceNans = 0x11111100;  // for each class of number, 1 keeps it and 0 takes the first operand
    const __m512 sum = sums[i] + strip(tiles.c[register_of(i)], lane_of(i));
    __m512 result = _mm512_set1_ps(kNan<float>);
    result = _mm512_fixupimm_ps(result, sum, _mm512_set1_epi32(kReplaceNans), 0);
    _mm512_store_ps(&tiles.d[register_of(i)][lane_of(i)], result);
  }
}

template <int kSide, Accumulation kHow>
ATTEST_AVX512 ATTEST_INLINE void multiply_wide(const Tiles& shared) {
  if (kHow != Accumulation::Once) return multiply<kSide, kHow>(shared);
  const Tiles tiles = shared;
  if (kSide == 16) return multiply_wide_block<kSide>(tiles, 0, 0);
#pragma GCC unroll 4
  for (int block = 0; block < 4; ++block) multiply_wide_block<kSide>(tiles, block / 2 * 8, block % 2 * kSide);
}

template <int kSide, Accumulation kHow>
ATTEST_INLINE void run_dense(Wave& wave, const Instruction& instruction) {
  static constexpr auto kMultiply =
      PerLevel<const Tiles&>::compiled<multiply<kSide, kHow>, multiply_wide<kSide, kHow>>();
  const auto [cbsz, blgp] = instruction.matrix_format;
  // While A and B have one width, their elements pair up in whatever order they lie.
  if (static_cast<Format>(std::max(cbsz, blgp)) > Format::Bf8) {
    return (kSide == 32 ? scaled().large : scaled().small)[wave.level](wave, instruction);
  }
  const U32 given = instruction.immediate + formats(static_cast<Format>(cbsz), static_cast<Format>(blgp));
  Factor a;
  Factor b;
  read_factor(wave, instruction.src[0], factor_format(given, 0), a);
  read_factor(wave, instruction.src[1], factor_format(given, 1), b);
  std::array<Row, kSide * kSide / kLanes> spare;
  const Row* c = read_addend(wave, instruction, 1, spare.data());
  Row* d = wave.rows(instruction.dst[0]);
  const KeepDenormals mode(wave.flushes_fp32 && kHow == Accumulation::Once);
  if (kHow == Accumulation::Once && wave.group->dispatch().exact_mfma) {
    if (!architecture(wave.arch).has_exact_mfma) stop_unmodelled("this architecture's MFMA exactly");
    return multiply_exactly(wave.level, kSide, a, b, c, d);
  }
  kMultiply[wave.level]({a.elements.data(), b.elements.data(), c, d, a.count});
}

template <Accumulation kHow>
constexpr Sizes kDense{Handler::compiled<run_dense<32, kHow>>(), Handler::compiled<run_dense<16, kHow>>()};

constexpr int fp64_result_row(int index, int lane) { return index / 2 * 4 + lane / 16; }

using Doubles = std::array<double, kLanes>;

ATTEST_INLINE Doubles read_doubles(const Row* pair) {
  const LaneRows rows{.src = {pair}};
  Doubles values;
  ATTEST_EACH_LANE(lane) values[lane] = read_lane<double, 0>(rows, lane);
  return values;
}

ATTEST_INLINE void multiply_fp64(const Tiles& tiles) {
  constexpr int kSide = 16;
  const Doubles a = read_doubles(tiles.a);
  const Doubles b = read_doubles(tiles.b);
  for (int pair = 0; pair < 4; ++pair) {
    Doubles sums = read_doubles(tiles.c + 2 * pair);
    for (int first = 0; first < kLanes; first += kSide) {
      for (int run = 0; run < kLanes; run += kSide) {
        const double factor = a[run + fp64_result_row(2 * pair, first)];
#pragma omp simd
        for (int column = 0; column < kSide; ++column) {
          sums[first + column] = std::fma(factor, b[run + column], sums[first + column]);
        }
      }
    }
    const LaneRows rows{.dst = tiles.d + 2 * pair};
    ATTEST_EACH_LANE(lane) write_lane(rows, lane, sums[lane]);
  }
}

void run_fp64(Wave& wave, const Instruction& instruction) {
  static constexpr auto kMultiply = PerLevel<const Tiles&>::compiled<multiply_fp64>();
  if (!instruction.src[0].is_vector() || !instruction.src[1].is_vector()) stop_unmodelled("a constant matrix factor");
  std::array<Row, 8> spare;
  const KeepDenormals mode(wave.flushes_fp32);
  kMultiply[wave.level]({wave.rows(instruction.src[0]), wave.rows(instruction.src[1]),
                         read_addend(wave, instruction, 2, spare.data()), wave.rows(instruction.dst[0]), 1});
}

}  // namespace

Sizes dense(Accumulation how) {
  using enum Accumulation;
  return how == Once ? kDense<Once> : (how == EachStep ? kDense<EachStep> : kDense<Integer>);
}

Handler dense_fp64() { return Handler::same(run_fp64); }

}  // namespace attest::executor::matrix
