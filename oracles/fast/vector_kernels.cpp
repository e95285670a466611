#include "attest/oracles/fast/vector_kernels.hpp"

#include <cmath>
#include <numbers>

// Highway includes this file again for each target. Those without a fused multiply-add would round differently.
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_SCALAR))
#define HWY_BROKEN_EMU128 1  // makes HWY_SCALAR the baseline with every compiler
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "attest/oracles/fast/vector_kernels.cpp"
#include <hwy/foreach_target.h>

// These must come after it.
#include "attest/oracles/fast/product_kernels-inl.hpp"
#include "attest/oracles/fast/row_kernels-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace attest::fast::HWY_NAMESPACE {
namespace {

constexpr VectorKernels kKernels{multiply<double>,
                                 multiply<float>,
                                 multiply<int32_t>,
                                 sum_rows,
                                 join_products,
                                 dot,
                                 sum,
                                 extremes,
                                 find,
                                 exponentiate,
                                 tanh,
                                 subnormal_loss};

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
