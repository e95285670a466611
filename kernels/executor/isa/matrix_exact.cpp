// CDNA3's MFMA arithmetic, step by step as docs/mfma.md states it. Every step is exact in fp64, where it vectorises
// and where infinities and NaNs need no case of their own.
#include "attest/kernels/executor/isa/matrix.hpp"

namespace attest::executor::matrix {
namespace {

constexpr int kMaxElements = 8;       // of A or B in one lane
constexpr U32 kNanBits = 0xFFC00000;  // what an MI300X gives for every NaN
constexpr double kSmallestNormal = 0x1p-126;
constexpr double kBelowEveryProduct = 0x1p-300;

using Columns = std::array<double, kStrip>;

// The power of two that the exponent field of `value` stands for, in a format whose normal numbers begin at `least`.
ATTEST_INLINE double power_of(double value, double least) {
  constexpr U64 kExponentField = U64{0x7FF} << 52;
  return std::min(std::max(float_of(bits_of(value) & kExponentField), least), 0x1p128);
}

ATTEST_INLINE double round_down(double value, double unit) { return std::floor(value / unit) * unit; }

constexpr double smallest_normal(Format format) {
  if (format == Format::Fp8) return 0x1p-7;
  if (format == Format::Bf8) return 0x1p-15;
  return format == Format::F16 ? 0x1p-14 : kSmallestNormal;
}

// The unit aligns products by the exponent fields of their factors, so a subnormal counts as larger than it is.
struct WideFactor {
  alignas(64) double values[kMaxElements][kLanes];
  alignas(64) double powers[kMaxElements][kLanes];  // 0 for a zero
};

ATTEST_INLINE void widen(const Factor& factor, WideFactor& wide) {
  const double least = smallest_normal(factor.format);
  for (int element = 0; element < factor.count; ++element) {
    ATTEST_EACH_LANE(lane) {
      const double value = float_of(factor.elements[element][lane]);
      wide.values[element][lane] = value;
      wide.powers[element][lane] = value == 0 ? 0 : power_of(value, least);
    }
  }
}

// The products of one row of A with sixteen columns of B, over two runs of k.
struct Block {
  const WideFactor& a;
  const WideFactor& b;
  int a_lane;
  int b_lane;
  int side;
  int elements;
};

struct Sum {
  Columns value;
  Columns power;  // to which its terms were aligned
};

// Of every `step`th product: each is cut toward zero, 24 bits below the largest power among them.
ATTEST_INLINE Sum sum_products(const Block& block, int first, int step) {
  const auto for_each_product = [&](auto visit) __attribute__((always_inline)) {
    for (const int run : {0, block.side}) {
      for (int element = first; element < block.elements; element += step) {
        visit(element, block.a_lane + run, block.b_lane + run);
      }
    }
  };
  Sum sum;
  sum.value.fill(0);
  sum.power.fill(kBelowEveryProduct);
  for_each_product([&](int element, int a_lane, int b_lane) {
    const double a = block.a.powers[element][a_lane];
    const double* b = &block.b.powers[element][b_lane];
#pragma omp simd
    for (int x = 0; x < kStrip; ++x) sum.power[x] = std::max(+sum.power[x], a * b[x]);
  });
  // A product of 2^128 or more is infinite. With this factor on the way, fp64 overflows just there.
  constexpr double kToOverflow = 0x1p896;
  Columns per_unit;
#pragma omp simd
  for (int x = 0; x < kStrip; ++x) {
    sum.power[x] = std::min(+sum.power[x], 0x1p128);
    per_unit[x] = 0x1p24 / kToOverflow / sum.power[x];
  }
  for_each_product([&](int element, int a_lane, int b_lane) {
    // Only an infinity or a NaN reaches 2^128, so this is exact.
    const double a = block.a.values[element][a_lane] * kToOverflow;
    const double* b = &block.b.values[element][b_lane];
#pragma omp simd
    for (int x = 0; x < kStrip; ++x) sum.value[x] += std::trunc(a * b[x] * per_unit[x]);
  });
#pragma omp simd
  for (int x = 0; x < kStrip; ++x) sum.value[x] *= sum.power[x] * 0x1p-24;
  return sum;
}

// 8-bit floats: the products at even and at odd k are summed apart.
ATTEST_INLINE Sum sum_in_halves(const Block& block) {
  const Sum even = sum_products(block, 0, 2);
  const Sum odd = sum_products(block, 1, 2);
  Sum sum;
#pragma omp simd
  for (int x = 0; x < kStrip; ++x) {
    sum.power[x] = std::max(+even.power[x], +odd.power[x]);
    const double unit = sum.power[x] * 0x1p-24;
    sum.value[x] = round_down(even.value[x], unit) + round_down(odd.value[x], unit);
  }
  return sum;
}

ATTEST_INLINE float add_to(double c, double products, double products_power, bool drops_small_c) {
  const double c_power = power_of(c, kSmallestNormal);
  const double power = std::max(+products_power, +c_power);
  const double addend = drops_small_c && c_power < power * 0x1p-25 ? 0 : round_down(c, power * 0x1p-24);
  const double sum = round_down(products, power * 0x1p-32) + addend;
  return static_cast<float>(round_down(sum, power_of(sum, kSmallestNormal) * 0x1p-31));
}

ATTEST_INLINE void multiply(int side, const Factor& narrow_a, const Factor& narrow_b, const Row* c, Row* d) {
  WideFactor a;
  WideFactor b;
  widen(narrow_a, a);
  widen(narrow_b, b);
  const bool is_8_bit = element_bits(narrow_a.format) == 8;
  for (int index = 0; index < side * side / kLanes; ++index) {
    for (int first_lane = 0; first_lane < kLanes; first_lane += kStrip) {
      std::array<float, kStrip> sums;
      std::memcpy(sums.data(), &c[index][first_lane], sizeof sums);
      const int row = result_row(side, index, first_lane);
      for (int run = 0; run < kLanes; run += 2 * side) {
        const Block block{a, b, run + row, run + first_lane % side, side, narrow_a.count};
        const Sum products = is_8_bit ? sum_in_halves(block) : sum_products(block, 0, 1);
#pragma omp simd
        for (int x = 0; x < kStrip; ++x) sums[x] = add_to(sums[x], products.value[x], products.power[x], is_8_bit);
      }
#pragma omp simd
      for (int x = 0; x < kStrip; ++x) d[index][first_lane + x] = std::isnan(sums[x]) ? kNanBits : bits_of(sums[x]);
    }
  }
}

}  // namespace

void multiply_exactly(HostLevel level, int side, const Factor& a, const Factor& b, const Row* c, Row* d) {
  static constexpr auto kMultiply = PerLevel<int, const Factor&, const Factor&, const Row*, Row*>::compiled<multiply>();
  kMultiply[level](side, a, b, c, d);
}

}  // namespace attest::executor::matrix
