// The fast oracle's inner loops, compiled once per SIMD level. Every level performs the same IEEE operations on each
// element in the same order, so all give the same bits.
#pragma once

#include <algorithm>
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
  Extremes (*extremes)(std::span<const double> values);  // none may be NaN
  // Replaces each x by exp(x - shift) and returns their sum.
  double (*exponentiate)(std::span<double> values, double shift);
  void (*tanh)(std::span<double> values);
  // magnitudes[i] = |values[i]|, floored.
  void (*measure)(std::span<const double> values, float* magnitudes);
  // The most that rounding can move the subnormal ones among the values, in sum.
  double (*subnormal_loss)(std::span<const double> values, SubnormalRange range);
  // Replaces each repeats[i] by repeats[i] * magnitudes[i]^2, floored, and returns their sum.
  double (*square)(std::span<const float> magnitudes, float* repeats);
};

const VectorKernels* vector_kernels_for(SimdLevel level);  // null if this processor lacks the level
inline const VectorKernels& vector_kernels() { return *vector_kernels_for(simd_level()); }

// Unlike those of <cmath>, these do not vary with the host.
double portable_exp(double x);
double portable_log(double x);  // x is positive and normal, or NaN

}  // namespace attest::fast
