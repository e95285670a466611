// The fast oracle's inner loops, compiled once per SIMD level. Every level performs the same IEEE operations on each
// element in the same order, so all give the same bits.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <span>

#include "attest/oracles/simd_level.hpp"

namespace attest::fast {

// The right factor of a product is stored in panels, each one cache line wide and `depth` lines long.
template <class T>
inline constexpr int64_t kPanelWidth = 64 / sizeof(T);

// result (+)= left * right. Each element is one chain of fused multiply-adds in order of depth.
template <class T>
struct Product {
  int64_t rows;
  int64_t columns;  // a multiple of kPanelWidth
  int64_t depth;
  const T* left;
  int64_t left_row_stride;
  int64_t left_depth_stride;  // one of the two is 1
  const T* right;
  int64_t panel_stride;
  T* result;
  int64_t result_stride;
  bool accumulate;
};

// Rows are walked in groups of this size, and sums keep one partial sum per place in the group, so that the order of
// additions does not depend on the width of a vector.
inline constexpr size_t kGroup = 16;

struct Residual {
  int64_t index;
  double value;
};

// The sum of value * rows[index] over some residuals.
struct RowSum {
  std::span<const Residual> residuals;
  const float* rows;
  int64_t stride;
};

// The parts of one row of IntegerProducts: factor * (whole * key_units * unit + own_residuals + key_residuals).
struct ProductParts {
  const int32_t* whole;
  double unit;
  const double* key_units;
  RowSum own_residuals;
  const double* key_residuals;
  int64_t key_residual_stride;
  double factor;
};

// Equal weights round alike, so their errors add up where independent ones would cancel. A tally follows the weights
// of one sum and tells how many times each must count in the sum of squares: 1, 3, 5... along a run of equal ones,
// which makes n^2 for n of them, and about 1 where bins fill no faster than by chance.
struct RepeatTally {
  static constexpr uint32_t kBins = 256;

  int32_t seen = 0;
  std::array<int32_t, kBins + 1> bins{};  // the last takes weights at or below the floor
};

struct Extremes {
  double lowest;
  double highest;
};

// Where a format loses relative accuracy: below `normal`, an error of up to `step` or the whole number.
struct SubnormalRange {
  double normal;
  double step;
};

// Error terms are summed in fp32 from factors of at most about 1. Factors that are not zero are raised to these
// floors, so that no product underflows and a sum is zero only if it truly is.
inline constexpr float kMagnitudeFloor = 0x1p-60F;
inline constexpr float kRootFloor = 0x1p-30F;

inline float floored_magnitude(double value) {
  return static_cast<float>(value == 0 ? 0 : std::max<double>(std::abs(value), kMagnitudeFloor));
}
inline float floored_square(float magnitude) {
  const float root = magnitude == 0 ? 0 : std::max(magnitude, kRootFloor);
  return root * root;
}

// A finite exponent counts as no lower than this, so that only a masked key has a weight of zero.
inline constexpr double kLowestExponent = -600;

struct VectorKernels {
  void (*multiply_doubles)(const Product<double>&);
  void (*multiply_floats)(const Product<float>&);
  void (*multiply_pairs)(const Product<int32_t>&);  // each factor is two int16, and their products are added
  // These two read and write on to the end of the last group.
  void (*sum_rows)(const RowSum& sum, std::span<double> result);
  void (*join_products)(const ProductParts& parts, std::span<double> result);
  double (*dot)(std::span<const double> a, std::span<const double> b);
  Extremes (*extremes)(std::span<const double> values);  // none may be NaN
  // Replaces each x by exp(x - shift) and returns their sum.
  double (*exponentiate)(std::span<double> values, double shift);
  void (*tanh)(std::span<double> values);
  // magnitudes[i] = |values[i]|, floored.
  void (*measure)(std::span<const double> values, float* magnitudes);
  // The most that rounding can move the subnormal ones among the values, in sum.
  double (*subnormal_loss)(std::span<const double> values, SubnormalRange range);
  // Raises each repeats[i] to what the tally finds. A weight's bin is the 8 bits above the lowest `bin_shift`.
  void (*count_repeats)(std::span<const float> magnitudes, int bin_shift, RepeatTally& tally, float* repeats);
  // Replaces each repeats[i] by repeats[i] * magnitudes[i]^2, floored, and returns their sum.
  double (*square)(std::span<const float> magnitudes, float* repeats);
};

const VectorKernels* vector_kernels_for(SimdLevel level);  // null if this processor lacks the level
inline const VectorKernels& vector_kernels() { return *vector_kernels_for(simd_level()); }

inline double dot(std::span<const double> a, std::span<const double> b) { return vector_kernels().dot(a, b); }
inline double norm(std::span<const double> values) { return std::sqrt(dot(values, values)); }

// Unlike those of <cmath>, these do not vary with the host.
double portable_exp(double x);
double portable_log(double x);  // x is positive and normal, or NaN

}  // namespace attest::fast
