#include "attest/oracles/fast/vector_kernels.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>

// Highway includes this file again for each target. Those without a fused multiply-add would round differently.
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_SCALAR))
#define HWY_BROKEN_EMU128 1  // makes HWY_SCALAR the baseline with every compiler
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "attest/oracles/fast/vector_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace attest::fast::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<double> kDoubles;
using Doubles = hn::Vec<hn::ScalableTag<double>>;
constexpr size_t kLanes = hn::MaxLanes(kDoubles);
constexpr double kInfinity = std::numeric_limits<double>::infinity();

HWY_INLINE Doubles all(double value) { return hn::Set(kDoubles, value); }

template <class V>
HWY_INLINE V fused(V a, V b, V c) {
#if HWY_TARGET == HWY_SCALAR
  return V(std::fma(a.raw, b.raw, c.raw));
#else
  return hn::MulAdd(a, b, c);
#endif
}

using Integers = hn::Vec<hn::ScalableTag<int32_t>>;

// Sums wrap, because the padding of a panel holds arbitrary numbers.
HWY_INLINE Integers fused(Integers a, Integers b, Integers c) {
#if HWY_TARGET == HWY_SCALAR
  const int64_t low = static_cast<int16_t>(a.raw) * static_cast<int16_t>(b.raw);
  return Integers(static_cast<int32_t>(low + (a.raw >> 16) * (b.raw >> 16) + c.raw));
#else
  constexpr hn::ScalableTag<int16_t> kHalves;
  Integers unused_on_x86 = c;
  return hn::ReorderWidenMulAccumulate(hn::ScalableTag<int32_t>(), hn::BitCast(kHalves, a), hn::BitCast(kHalves, b), c,
                                       unused_on_x86);
#endif
}

// A tile of the result stays in registers: 12 of AVX2's 16, 24 of AVX-512's 32.
constexpr int kTileRows = 6;
constexpr int kTileVectors = HWY_TARGET == HWY_AVX3 ? 4 : 2;
// A few rows of the left factor stay in L1 while a block of the right one, this large, streams past them from L2.
constexpr int64_t kBlockDepth = 128;
constexpr int64_t kBlockColumns = 128;

template <class T, bool Transposed, int Rows, int Vectors>
HWY_INLINE void multiply_tile(const Product<T>& block, const T* left, T* result, int64_t column) {
  constexpr hn::ScalableTag<T> kTag;
  constexpr int64_t kStep = hn::MaxLanes(kTag);
  const int64_t stride = block.result_stride;
  const T* right[Vectors];
  hn::Vec<hn::ScalableTag<T>> sums[Rows][Vectors];
  result += column;
#pragma GCC unroll 8
  for (int v = 0; v < Vectors; ++v) {
    const int64_t at = Vectors * kStep == kPanelWidth<T> ? column : column + v * kStep;
    const int64_t lane = Vectors * kStep == kPanelWidth<T> ? v * kStep : at % kPanelWidth<T>;
    right[v] = block.right + at / kPanelWidth<T> * block.panel_stride + lane;
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) {
      sums[r][v] = block.accumulate ? hn::LoadU(kTag, result + r * stride + v * kStep) : hn::Zero(kTag);
    }
  }
#pragma GCC unroll 8
  for (int r = 0; r < Rows; ++r) __builtin_prefetch(result + r * stride + Vectors * kStep);
  const int64_t depth = block.depth;
#pragma GCC unroll 4
  for (int64_t k = 0; k < depth; ++k) {
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) {
      const auto factor =
          hn::Set(kTag, Transposed ? left[k * block.left_depth_stride + r] : left[r * block.left_row_stride + k]);
#pragma GCC unroll 8
      for (int v = 0; v < Vectors; ++v) {
        sums[r][v] = fused(factor, hn::LoadU(kTag, right[v] + k * kPanelWidth<T>), sums[r][v]);
      }
    }
  }
#pragma GCC unroll 8
  for (int r = 0; r < Rows; ++r) {
#pragma GCC unroll 8
    for (int v = 0; v < Vectors; ++v) hn::StoreU(sums[r][v], kTag, result + r * stride + v * kStep);
  }
}

template <class T, bool Transposed, int Rows>
HWY_NOINLINE void multiply_rows(const Product<T> block, int64_t row) {
  constexpr int64_t kStep = hn::MaxLanes(hn::ScalableTag<T>());
  const T* left = block.left + row * block.left_row_stride;
  T* result = block.result + row * block.result_stride;
  int64_t column = 0;
  for (; column + kTileVectors * kStep <= block.columns; column += kTileVectors * kStep) {
    multiply_tile<T, Transposed, Rows, kTileVectors>(block, left, result, column);
  }
  if constexpr (kTileVectors * kStep > kPanelWidth<T>) {
    for (; column < block.columns; column += kStep) multiply_tile<T, Transposed, Rows, 1>(block, left, result, column);
  }
}

template <class T, bool Transposed>
void multiply_blocks(const Product<T>& product) {
  for (int64_t column = 0; column < product.columns; column += kBlockColumns) {
    for (int64_t k = 0; k < product.depth; k += kBlockDepth) {
      Product<T> block = product;
      block.columns = std::min(kBlockColumns, product.columns - column);
      block.depth = std::min(kBlockDepth, product.depth - k);
      block.left += k * product.left_depth_stride;
      block.right += column / kPanelWidth<T> * product.panel_stride + k * kPanelWidth<T>;
      block.result += column;
      block.accumulate = product.accumulate || k > 0;
      int64_t row = 0;
      for (; row + kTileRows <= block.rows; row += kTileRows) multiply_rows<T, Transposed, kTileRows>(block, row);
      for (; row + 2 <= block.rows; row += 2) multiply_rows<T, Transposed, 2>(block, row);
      if (row < block.rows) multiply_rows<T, Transposed, 1>(block, row);
    }
  }
}

template <class T>
void multiply(const Product<T>& product) {
  product.left_depth_stride == 1 ? multiply_blocks<T, false>(product) : multiply_blocks<T, true>(product);
}

constexpr size_t kGroupVectors = kGroup / kLanes;

// Calls visit(group) on whole groups; the last is a copy, filled up with `filler`.
template <class T, class Visit>
HWY_INLINE void for_each_group(std::span<T> values, double filler, Visit visit) {
  const size_t whole = values.size() / kGroup * kGroup;
  for (size_t at = 0; at < whole; at += kGroup) visit(values.data() + at);
  if (whole == values.size()) return;
  std::array<double, kGroup> last;
  last.fill(filler);
  std::copy(values.begin() + whole, values.end(), last.begin());
  visit(last.data());
  if constexpr (!std::is_const_v<T>) std::copy_n(last.begin(), values.size() - whole, values.begin() + whole);
}

// The sum of what `map(address)` gives for each vector.
template <class T, class Map>
HWY_INLINE double sum_of(std::span<T> values, double filler, Map map) {
  Doubles sums[kGroupVectors];
  for (Doubles& sum : sums) sum = all(0);
  for_each_group(values, filler, [&](T* group) HWY_ATTR {
#pragma GCC unroll 4
    for (size_t v = 0; v < kGroupVectors; ++v) sums[v] = sums[v] + map(group + v * kLanes);
  });
  std::array<double, kGroup> places;
  for (size_t v = 0; v < kGroupVectors; ++v) hn::StoreU(sums[v], kDoubles, places.data() + v * kLanes);
  return std::accumulate(places.begin(), places.end(), 0.0);
}

template <class T>
HWY_INLINE Doubles load_widened(const T* values) {
  return hn::PromoteTo(kDoubles, hn::LoadU(hn::Rebind<T, decltype(kDoubles)>(), values));
}

HWY_INLINE void sum_group(const RowSum& sum, size_t at, Doubles (&group)[kGroupVectors]) {
  for (Doubles& vector : group) vector = all(0);
#pragma GCC unroll 1
  for (const Residual& residual : sum.residuals) {
    const float* row = sum.rows + residual.index * sum.stride + at;
#pragma GCC unroll 4
    for (size_t v = 0; v < kGroupVectors; ++v) {
      group[v] = fused(all(residual.value), load_widened(row + v * kLanes), group[v]);
    }
  }
}

void sum_rows(const RowSum& sum, std::span<double> result) {
  const RowSum local = sum;
  for (size_t at = 0; at < result.size(); at += kGroup) {
    Doubles group[kGroupVectors];
    sum_group(local, at, group);
#pragma GCC unroll 4
    for (size_t v = 0; v < kGroupVectors; ++v) hn::StoreU(group[v], kDoubles, result.data() + at + v * kLanes);
  }
}

void join_products(const ProductParts& shared, std::span<double> result) {
  const ProductParts parts = shared;
  for (size_t first = 0; first < result.size(); first += kGroup) {
    Doubles own[kGroupVectors];
    sum_group(parts.own_residuals, first, own);
#pragma GCC unroll 4
    for (size_t v = 0; v < kGroupVectors; ++v) {
      const size_t at = first + v * kLanes;
      double of_keys[kLanes];
      for (size_t lane = 0; lane < kLanes; ++lane) {
        of_keys[lane] = parts.key_residuals[(at + lane) * parts.key_residual_stride];
      }
      const Doubles whole = load_widened(parts.whole + at);
      const Doubles sum = fused(whole * hn::LoadU(kDoubles, parts.key_units + at), all(parts.unit),
                                own[v] + hn::LoadU(kDoubles, of_keys));
      hn::StoreU(sum * all(parts.factor), kDoubles, result.data() + at);
    }
  }
}

double dot(std::span<const double> a, std::span<const double> b) {
  const size_t whole = a.size() / kGroup * kGroup;
  double sum = sum_of(a.first(whole), 0, [&](const double* at) HWY_ATTR {
    return hn::LoadU(kDoubles, at) * hn::LoadU(kDoubles, b.data() + (at - a.data()));
  });
  for (size_t at = whole; at < a.size(); ++at) sum += a[at] * b[at];
  return sum;
}

Extremes extremes(std::span<const double> values) {
  Doubles lowest = all(kInfinity);
  Doubles highest = all(-kInfinity);
  for_each_group(values, values.empty() ? 0 : values[0], [&](const double* group) HWY_ATTR {
#pragma GCC unroll 4
    for (size_t v = 0; v < kGroupVectors; ++v) {
      lowest = hn::Min(lowest, hn::LoadU(kDoubles, group + v * kLanes));
      highest = hn::Max(highest, hn::LoadU(kDoubles, group + v * kLanes));
    }
  });
  // Adding zero hides which sign of zero a level's minimum and maximum prefer.
  return {hn::GetLane(hn::MinOfLanes(kDoubles, lowest)) + 0.0, hn::GetLane(hn::MaxOfLanes(kDoubles, highest)) + 0.0};
}

// exp(x) = power * (1 + excess), with power a power of two.
struct SplitExponential {
  Doubles power;
  Doubles excess;
};

HWY_INLINE SplitExponential split_exponential(Doubles x) {
  constexpr double kHighestExponent = 700;
  constexpr double kLn2Remainder = 0x1.abc9e3b39803fp-56;
  // Adding this leaves the nearest integer, plus the bias of the exponent field, in the lowest bits.
  constexpr double kRounder = 0x1.8p52 + 1023;
  constexpr int kDegree = 12;  // the first term left out is below 2^-52 for |r| <= ln(2) / 2
  constexpr auto kInverseFactorials = [] {
    std::array<double, kDegree + 1> inverses{1};
    double factorial = 1;
    for (int n = 1; n <= kDegree; ++n) inverses[n] = 1 / (factorial *= n);
    return inverses;
  }();

  // Selections, unlike Min and Max, keep a NaN on every level.
  x = hn::IfThenElse(x < all(kLowestExponent), all(kLowestExponent), x);
  x = hn::IfThenElse(x > all(kHighestExponent), all(kHighestExponent), x);
  const Doubles biased = fused(x, all(std::numbers::log2e), all(kRounder));
  const Doubles n = biased - all(kRounder);
  const Doubles r = fused(n, all(-kLn2Remainder), fused(n, all(-std::numbers::ln2), x));
  // Horner's rule on pairs of terms, which halves the chain of dependent operations.
  const Doubles r_squared = r * r;
  Doubles series = fused(all(kInverseFactorials[kDegree]), r, all(kInverseFactorials[kDegree - 1]));
#pragma GCC unroll 8
  for (int term = kDegree - 2; term >= 2; term -= 2) {
    series = fused(series, r_squared, fused(all(kInverseFactorials[term]), r, all(kInverseFactorials[term - 1])));
  }
  const auto exponent_field = hn::ShiftLeft<52>(hn::BitCast(hn::ScalableTag<uint64_t>(), biased));
  return {hn::BitCast(kDoubles, exponent_field), series * r};
}

double exponentiate(std::span<double> values, double shift) {
  return sum_of(values, -kInfinity, [shift](double* at) HWY_ATTR {
    const Doubles x = hn::LoadU(kDoubles, at);
    const SplitExponential split = split_exponential(x - all(shift));
    const Doubles result = hn::IfThenZeroElse(x == all(-kInfinity), fused(split.power, split.excess, split.power));
    hn::StoreU(result, kDoubles, at);
    return result;
  });
}

void tanh(std::span<double> values) {
  for_each_group(values, 0, [](double* group) HWY_ATTR {
    for (double* at = group; at < group + kGroup; at += kLanes) {
      const SplitExponential split = split_exponential(all(2) * hn::LoadU(kDoubles, at));
      const Doubles expm1 = fused(split.power, split.excess, split.power - all(1));
      hn::StoreU(expm1 / (expm1 + all(2)), kDoubles, at);
    }
  });
}

void measure(std::span<const double> values, float* magnitudes) {
  for (size_t at = 0; at < values.size(); ++at) magnitudes[at] = floored_magnitude(values[at]);
}

double subnormal_loss(std::span<const double> values, SubnormalRange range) {
  return sum_of(values, 0, [range](const double* at) HWY_ATTR {
    const Doubles magnitude = hn::Abs(hn::LoadU(kDoubles, at));
    return hn::IfThenElseZero(magnitude < all(range.normal), hn::Min(magnitude, all(range.step)));
  });
}

void count_repeats(std::span<const float> magnitudes, int bin_shift, RepeatTally& tally, float* repeats) {
  constexpr size_t kRun = 64;  // weights between updates of what chance explains
  for (size_t first = 0; first < magnitudes.size(); first += kRun) {
    const std::span<const float> run = magnitudes.subspan(first, std::min(kRun, magnitudes.size() - first));
    const float mean = static_cast<float>(tally.seen - tally.bins.back()) / RepeatTally::kBins;
    const auto by_chance = static_cast<int32_t>(mean + 2 * std::sqrt(mean));
    tally.seen += static_cast<int32_t>(run.size());
    uint32_t bins[kRun];
    int32_t earlier[kRun];
    for (size_t at = 0; at < run.size(); ++at) {
      const uint32_t bin = (std::bit_cast<uint32_t>(run[at]) >> bin_shift) % RepeatTally::kBins;
      bins[at] = run[at] > kMagnitudeFloor ? bin : RepeatTally::kBins;
    }
    for (size_t at = 0; at < run.size(); ++at) earlier[at] = tally.bins[bins[at]]++;
    for (size_t at = 0; at < run.size(); ++at) {
      const int32_t excess = bins[at] < RepeatTally::kBins ? earlier[at] - by_chance : 0;
      repeats[first + at] = std::max(repeats[first + at], static_cast<float>(1 + 2 * std::max(excess, 0)));
    }
  }
}

double square(std::span<const float> magnitudes, float* repeats) {
  for (size_t at = 0; at < magnitudes.size(); ++at) repeats[at] *= floored_square(magnitudes[at]);
  std::array<float, kGroup> places{};
  size_t at = 0;
  for (; at + kGroup <= magnitudes.size(); at += kGroup) {
    for (size_t place = 0; place < kGroup; ++place) places[place] += repeats[at + place];
  }
  double sum = 0;
  for (; at < magnitudes.size(); ++at) sum += repeats[at];
  for (const float place : places) sum += place;
  return sum;
}

constexpr VectorKernels kKernels{
    multiply<double>, multiply<float>, multiply<int32_t>, sum_rows, join_products, dot, extremes, exponentiate, tanh,
    measure,          subnormal_loss,  count_repeats,     square};

}  // namespace
}  // namespace attest::fast::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace attest::fast {

const VectorKernels* vector_kernels_for(SimdLevel level) {
  // Highway's own detection is in a library that spends milliseconds on calibrating a timer whenever it is loaded.
#if HWY_TARGETS & HWY_AVX2
  static const bool has_avx2 =
      __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
  if (level == SimdLevel::Avx2 && has_avx2) return &N_AVX2::kKernels;
#endif
#if HWY_TARGETS & HWY_AVX3
  static const bool has_avx512 =
      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
  if (level == SimdLevel::Avx512 && has_avx512) return &N_AVX3::kKernels;
#endif
  return level == SimdLevel::Off ? &HWY_STATIC_DISPATCH(kKernels) : nullptr;
}

double portable_exp(double x) { return vector_kernels().exponentiate({&x, 1}, 0); }

double portable_log(double x) {
  if (std::isnan(x)) return x;
  int exponent = 0;
  double fraction = std::frexp(x, &exponent);
  if (fraction < std::numbers::sqrt2 / 2) {
    fraction *= 2;
    --exponent;
  }
  // ln(f) = 2 atanh(z), and z^2 < 0.03, so twelve terms are enough.
  const double z = (fraction - 1) / (fraction + 1);
  double series = 0;
  for (int odd = 23; odd >= 1; odd -= 2) series = series * (z * z) + 1.0 / odd;
  return exponent * std::numbers::ln2 + 2 * z * series;
}

}  // namespace attest::fast
#endif
