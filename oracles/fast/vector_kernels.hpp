// The fast oracle's inner loops, compiled once per SIMD level. Every level performs the same IEEE operations on each
// element in the same order, so all give the same bits.
#pragma once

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
  int64_t left_depth_stride;  // one of the two is 1; for integers, this one
  const T* right;
  int64_t panel_stride;
  T* result;
  int64_t result_stride;
  bool accumulate;
  // If set, laid out like `result`: after each kMovementDepth steps, it gains the distance that the result has moved.
  // Only in fp64, accumulating and with a depth stride of 1.
  T* movement = nullptr;
};
inline constexpr int64_t kMovementDepth = 32;  // divides the key tiles of real kernels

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

inline constexpr int64_t kMostBlockRows = 96;
inline constexpr int64_t kKeyResidualStride = kMostBlockRows + kPanelWidth<double>;

// The parts of one row of IntegerProducts: factor * (whole * key_units * unit + own_residuals + key_residuals).
struct ProductParts {
  const int32_t* whole;
  double unit;
  const double* key_units;
  RowSum own_residuals;
  const double* key_residuals;  // kKeyResidualStride apart
  double factor;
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
  double (*sum)(std::span<const double> values);
  Extremes (*extremes)(std::span<const double> values);           // none may be NaN
  size_t (*find)(std::span<const double> values, double wanted);  // the size, if it is not there
  // Replaces each x by exp(x - shift) and returns their sum.
  double (*exponentiate)(std::span<double> values, double shift);
  void (*tanh)(std::span<double> values);
  // The most that rounding can move the subnormal ones among the values, in sum.
  double (*subnormal_loss)(std::span<const double> values, SubnormalRange range);
};

const VectorKernels* vector_kernels_for(SimdLevel level);  // null if this processor lacks the level
inline const VectorKernels& vector_kernels() { return *vector_kernels_for(simd_level()); }

inline double dot(std::span<const double> a, std::span<const double> b) { return vector_kernels().dot(a, b); }
inline double norm(std::span<const double> values) { return std::sqrt(dot(values, values)); }

// Unlike those of <cmath>, these do not vary with the host.
double portable_exp(double x);
double portable_log(double x);  // x is positive and normal, or NaN

}  // namespace attest::fast
