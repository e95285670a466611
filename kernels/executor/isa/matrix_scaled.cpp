// MFMA on 8-, 6- and 4-bit floats in any mix, with a power of two for each block of 32 k in each row and column.
#include "attest/kernels/executor/isa/matrix.hpp"

namespace attest::executor::matrix {
namespace {

constexpr int kBlock = 32;
constexpr int kPiece = 16;  // consecutive k that lie side by side in every format

// Lane l holds the scale of block l / N. In fp64, because a scale of A and one of B may cancel beyond fp32's range.
using Scales = std::array<double, kLanes>;

ATTEST_INLINE void read_scales(Wave& wave, const Instruction& instruction, int source, Scales& scales) {
  const Operand& operand = instruction.src[3 + source];
  if (operand.kind == Operand::Kind::None) return scales.fill(1);
  if (!operand.is_vector()) stop_unmodelled("a matrix scale that is not in a vector register");
  const int byte = (instruction.op_sel >> source & 1) + 2 * (instruction.op_sel_hi >> source & 1);
  const Row& packed = *wave.rows(operand);
  ATTEST_EACH_LANE(lane) {
    const U64 exponent = packed[lane] >> 8 * byte & 0xFF;
    scales[lane] = exponent == 0xFF ? kNan<double> : float_of((exponent + 1023 - 127) << 52);
  }
}

struct ScaledFactor : Factor {
  Scales scales;
};

// Four registers of D, in sixteen lanes: four consecutive rows of the tile.
template <int kSide>
ATTEST_INLINE void multiply_rows(const ScaledFactor& a, const ScaledFactor& b, const Row* c, Row* d, int first_row,
                                 int first_lane) {
  const int first_column = first_lane % kSide;
  double totals[4][kStrip] = {};
  for (int block = 0; block < kLanes / kSide; ++block) {
    Strip sums[4] = {};
    for (int k = block * kBlock; k < (block + 1) * kBlock; k += kPiece) {
      const Place in_a = place_of(k, kSide, run_length(a.format, kBlock));
      const Place in_b = place_of(k, kSide, run_length(b.format, kBlock));
      for (int step = 0; step < kPiece; ++step) {
        const U32* of_a = &a.elements[in_a.element + step][in_a.first_lane + first_row];
        const Strip& of_b = strip(b.elements[in_b.element + step], in_b.first_lane + first_column);
#pragma GCC unroll 4
        for (int i = 0; i < 4; ++i) add_product(sums[i], float_of(of_a[i]), of_b);
      }
    }
    const double* a_scales = &a.scales[block * kSide + first_row];
    const double* b_scales = &b.scales[block * kSide + first_column];
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) {
      const auto unscaled = std::bit_cast<std::array<float, kStrip>>(sums[i]);
#pragma omp simd
      for (int x = 0; x < kStrip; ++x) totals[i][x] += unscaled[x] * (a_scales[i] * b_scales[x]);
    }
  }
  for (int i = 0; i < 4; ++i) {
#pragma omp simd
    for (int x = 0; x < kStrip; ++x) {
      d[i][first_lane + x] = bits_of(canonical(static_cast<float>(totals[i][x] + float_of(c[i][first_lane + x]))));
    }
  }
}

template <int kSide>
ATTEST_INLINE void run_scaled(Wave& wave, const Instruction& instruction) {
  if ((instruction.neg | instruction.neg_hi) != 0) stop_unmodelled("a negated matrix scale");
  std::array<ScaledFactor, 2> factors;
  for (int source = 0; source < 2; ++source) {
    const auto format = static_cast<Format>(instruction.matrix_format[source]);
    if (format > Format::Fp4 || instruction.src[source].count != element_bits(format)) {
      stop_unmodelled("matrix format " + std::to_string(instruction.matrix_format[source]));
    }
    read_factor(wave, instruction.src[source], format, factors[source]);
    read_scales(wave, instruction, source, factors[source].scales);
  }
  std::array<Row, kSide * kSide / kLanes> spare;
  const Row* c = read_addend(wave, instruction, 1, spare.data());
  Row* d = wave.rows(instruction.dst[0]);
  const KeepDenormals mode(wave.flushes_fp32);
  for (int index = 0; index < kSide * kSide / kLanes; index += 4) {
    for (int lane = 0; lane < kLanes; lane += kStrip) {
      multiply_rows<kSide>(factors[0], factors[1], c + index, d + index, result_row(kSide, index, lane), lane);
    }
  }
}

}  // namespace

Sizes scaled() { return {Handler::compiled<run_scaled<32>>(), Handler::compiled<run_scaled<16>>()}; }

}  // namespace attest::executor::matrix
