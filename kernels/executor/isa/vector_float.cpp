// Vector floating-point arithmetic.
#include "attest/kernels/executor/isa/bits.hpp"
#include "attest/kernels/executor/isa/vector_alu.hpp"

namespace attest::executor {
namespace {

constexpr double kLn2 = 0.6931471805599453;
constexpr double kTwoPi = 6.283185307179586;

// Hardware promises one unit in the last place for these functions and publishes no tables, so they are computed
// to that accuracy from basic operations alone, which no host's libm can change. Like hardware, they flush denormals.

ATTEST_INLINE float exp2_of(float x) {
  constexpr float kRounder = 0x1.8p23F;
  const float bounded = x < -127.0F ? -127.0F : (x > 128.0F ? 128.0F : x);
  const float shifted = bounded + kRounder;
  const float f = bounded - (shifted - kRounder);
  float power = 1.52527338e-5F;  // ln(2)^n / n!, from n = 7 down
  power = std::fma(power, f, 1.54035304e-4F);
  power = std::fma(power, f, 1.33335581e-3F);
  power = std::fma(power, f, 9.61812911e-3F);
  power = std::fma(power, f, 5.55041087e-2F);
  power = std::fma(power, f, 2.40226507e-1F);
  power = std::fma(power, f, 6.93147181e-1F);
  power = std::fma(power, f, 1.0F);
  const float scaled = float_of(bits_of(power) + (bits_of(shifted) << 23));
  return x < -126.0F ? 0.0F : (std::isnan(x) ? x : scaled);
}

float log2_of(float value) {
  const float x = flushed(value);
  if (x == 0) return -kInfinity<float>;
  if (!(x > 0) || x == kInfinity<float>) return x < 0 ? kNan<float> : x;
  int exponent = 0;
  std::frexp(x * M_SQRT1_2, &exponent);
  const double mantissa = std::ldexp(double{x}, -exponent);
  const double s = (mantissa - 1) / (mantissa + 1);
  double series = 0;
  for (int n = 15; n > 0; n -= 2) series = series * s * s + 1.0 / n;
  return static_cast<float>(exponent + 2 * s * series / kLn2);
}

// A compiler drops canonical() after a bare square root, taking one NaN to be as good as another.
template <class F>
ATTEST_INLINE F square_root(F value) {
  return value >= 0 ? std::copysign(std::sqrt(std::abs(value)), value) : kNan<F>;
}

// The argument is in turns.
float sine_of(double turns) {
  double t = turns - std::nearbyint(turns);
  if (std::abs(t) > 0.25) t = std::copysign(0.5, t) - t;
  const double x = kTwoPi * t;
  double series = 1;
  for (int n = 17; n > 1; n -= 2) series = 1 - series * x * x / (n * (n - 1));
  return static_cast<float>(turns == 0 ? turns : x * series);
}

template <class F>
int biased_exponent(F value) {
  using Limits = std::numeric_limits<F>;
  return static_cast<int>(bits_of(value) >> (Limits::digits - 1)) & (2 * Limits::max_exponent - 1);
}

template <class F>
inline constexpr int kDivisionScale = sizeof(F) == 4 ? 64 : 128;

// Scales `value`, the numerator or the denominator, so that no step of a division overflows or loses bits.
// The flag says that the quotient must be scaled back.
template <class F>
Flagged<F> division_scale(F value, F denominator, F numerator) {
  using Limits = std::numeric_limits<F>;
  const F up = std::ldexp(value, kDivisionScale<F>);
  const F down = std::ldexp(value, -kDivisionScale<F>);
  const auto is_tiny = [](long double wide) { return std::abs(wide) < Limits::min(); };
  const bool tiny_reciprocal = is_tiny(1.0L / denominator);
  const bool tiny_quotient = is_tiny(static_cast<long double>(numerator) / denominator);
  if (numerator == 0 || denominator == 0) return {kNan<F>, false};
  if (biased_exponent(numerator) - biased_exponent(denominator) >= Limits::max_exponent * 3 / 4) {
    return {value == denominator ? up : value, true};
  }
  if (is_tiny(denominator)) return {up, false};
  if (tiny_reciprocal && tiny_quotient) return {value == denominator ? down : value, true};
  if (tiny_reciprocal) return {down, false};
  if (tiny_quotient) return {value == numerator ? up : value, true};
  return {biased_exponent(numerator) <= (sizeof(F) == 4 ? 23 : 53) ? up : value, false};
}

template <class F>
ATTEST_INLINE F division_fma(F a, F b, F c, bool scaled) {
  if (!scaled) return std::fma(a, b, c);
  const bool up = biased_exponent(c) >= std::numeric_limits<F>::max_exponent;
  return static_cast<F>(std::ldexp(std::fmal(a, b, c), up ? kDivisionScale<F> : -kDivisionScale<F>));
}

template <class F>
F division_fixup(F quotient, F denominator, F numerator) {
  using Limits = std::numeric_limits<F>;
  const auto is_special = [](F value) { return value == 0 || !std::isfinite(value); };
  if (is_special(numerator) || is_special(denominator)) return numerator / denominator;
  const F sign = std::signbit(numerator) != std::signbit(denominator) ? -1 : 1;
  if (biased_exponent(numerator) - biased_exponent(denominator) < Limits::min_exponent - Limits::digits - 1) {
    return sign * 0;
  }
  return sign * (std::isfinite(quotient) ? std::abs(quotient) : kInfinity<F>);
}

template <class F>
ATTEST_INLINE F median(F a, F b, F c) {
  if (std::isnan(a) || std::isnan(b) || std::isnan(c)) return minimum(minimum(a, b), c);
  const F largest = maximum(maximum(a, b), c);
  return largest == a ? maximum(b, c) : maximum(a, largest == b ? c : b);
}

ATTEST_INLINE float maximum_or_nan(float a, float b) { return std::isunordered(a, b) ? kNan<float> : maximum(a, b); }
ATTEST_INLINE float minimum_or_nan(float a, float b) { return std::isunordered(a, b) ? kNan<float> : minimum(a, b); }

template <class F>
F fraction(F value) {
  return std::min(value - std::floor(value), 1 - std::numeric_limits<F>::epsilon() / 2);
}

// Rounding to odd on the way makes the second rounding harmless.
ATTEST_INLINE ToHalf half_fma(Half a, Half b, Half c) {
  const double exact = double{a.value()} * b.value() + c.value();
  const auto near = static_cast<float>(exact);
  if (near == exact || std::isnan(near)) return ToHalf{near};
  return ToHalf{float_of((bits_of(near) - (std::abs(near) > std::abs(exact) ? 1 : 0)) | 1)};
}

// A finite argument must not overflow fp32 on the way: an infinity would not saturate.
ATTEST_INLINE ToHalf half_exp2(float x) { return ToHalf{exp2_of(x > 16 && x != kInfinity<float> ? 16 : x)}; }

// The host's mode flushes the sources of arithmetic, but not those of a function that takes their bits apart.
ATTEST_INLINE float by_mode(float value, LaneContext how) { return flushed_if(how.flushes_fp32, value); }
ATTEST_INLINE double by_mode(double value, LaneContext /*how*/) { return value; }

template <class F>
void add_common(VectorAlu& alu, const std::string& type) {
  alu.add("v_add_" + type, [](F a, F b) { return a + b; });
  alu.add("v_mul_" + type, [](F a, F b) { return a * b; });
  alu.add("v_fma_" + type, [](F a, F b, F c) { return std::fma(a, b, c); });
  alu.alias("v_fmac_" + type, "v_fma_" + type, kAccumulates);
  alu.add("v_min_" + type, [](F a, F b) { return minimum(a, b); });
  alu.add("v_max_" + type, [](F a, F b) { return maximum(a, b); });
  alu.add("v_trunc_" + type, [](F a) { return std::trunc(a); });
  alu.add("v_floor_" + type, [](F a) { return std::floor(a); });
  alu.add("v_ceil_" + type, [](F a) { return std::ceil(a); });
  alu.add("v_rndne_" + type, [](F a) { return std::nearbyint(a); });
  alu.add("v_fract_" + type, [](F a) { return fraction(a); });
  alu.add("v_ldexp_" + type, [](F a, I32 exponent, LaneContext how) { return std::ldexp(by_mode(a, how), exponent); });
  alu.add("v_frexp_mant_" + type, [](F a, LaneContext how) {
    int exponent = 0;
    return std::frexp(by_mode(a, how), &exponent);
  });
  alu.add("v_frexp_exp_i32_" + type,
          [](F a, LaneContext how) { return by_mode(a, how) != 0 && std::isfinite(a) ? std::ilogb(a) + 1 : 0; });
  alu.add("v_div_scale_" + type, [](F a, F b, F c) { return division_scale(a, b, c); }, kKeepsDenormals);
  alu.add("v_div_fixup_" + type,
          [](F a, F b, F c, LaneContext how) { return division_fixup(a, by_mode(b, how), by_mode(c, how)); });
}

void add_fp32(VectorAlu& alu) {
  add_common<float>(alu, "f32");
  alu.add(
      "v_div_fmas_f32",
      [](float a, float b, float c, bool scaled, LaneContext how) {
        return flushed_if(how.flushes_fp32, division_fma(a, b, c, scaled));
      },
      kReadsVcc | kKeepsDenormals);
  alu.add("v_sub_f32", [](float a, float b) { return a - b; });
  alu.add("v_subrev_f32", [](float a, float b) { return b - a; });
  alu.add("v_mul_legacy_f32", [](float a, float b) { return a == 0 || b == 0 ? 0.0F : a * b; });
  alu.alias("v_fmaak_f32", "v_fma_f32");
  alu.alias("v_fmamk_f32", "v_fma_f32");
  alu.add("v_min3_f32", [](float a, float b, float c) { return minimum(minimum(a, b), c); });
  alu.add("v_max3_f32", [](float a, float b, float c) { return maximum(maximum(a, b), c); });
  alu.add("v_med3_f32", [](float a, float b, float c) { return median(a, b, c); });
  alu.add("v_minimum3_f32", [](float a, float b, float c) { return minimum_or_nan(minimum_or_nan(a, b), c); });
  alu.add("v_maximum3_f32", [](float a, float b, float c) { return maximum_or_nan(maximum_or_nan(a, b), c); });
  alu.add("v_exp_f32", [](float a) { return exp2_of(a); });
  alu.add("v_log_f32", [](float a) { return log2_of(a); });
  alu.add("v_rcp_f32", [](float a) { return flushed(1 / flushed(a)); });
  alu.alias("v_rcp_iflag_f32", "v_rcp_f32");
  alu.add("v_sqrt_f32", [](float a) { return square_root(flushed(a)); });
  alu.add("v_rsq_f32", [](float a) { return static_cast<float>(1 / square_root(double{flushed(a)})); });
  alu.add("v_sin_f32", [](float a) { return sine_of(a); });
  alu.add("v_cos_f32", [](float a) { return sine_of(0.25 - std::abs(a - std::nearbyint(a))); });
  alu.packed("v_pk_add_f32", "v_add_f32");
  alu.packed("v_pk_mul_f32", "v_mul_f32");
  alu.packed("v_pk_fma_f32", "v_fma_f32");
}

void add_fp64(VectorAlu& alu) {
  add_common<double>(alu, "f64");
  alu.add(
      "v_div_fmas_f64", [](double a, double b, double c, bool scaled) { return division_fma(a, b, c, scaled); },
      kReadsVcc);
  alu.add("v_rcp_f64", [](double a) { return 1 / a; });
  alu.add("v_sqrt_f64", [](double a) { return square_root(a); });
  alu.add("v_rsq_f64", [](double a) { return 1 / square_root(a); });
}

void add_fp16(VectorAlu& alu) {
  alu.add("v_add_f16", [](Half a, Half b) { return ToHalf{a.value() + b.value()}; });
  alu.add("v_sub_f16", [](Half a, Half b) { return ToHalf{a.value() - b.value()}; });
  alu.add("v_subrev_f16", [](Half a, Half b) { return ToHalf{b.value() - a.value()}; });
  alu.add("v_mul_f16", [](Half a, Half b) { return ToHalf{a.value() * b.value()}; });
  alu.add("v_min_f16", [](Half a, Half b) { return ToHalf{minimum(a.value(), b.value())}; });
  alu.add("v_max_f16", [](Half a, Half b) { return ToHalf{maximum(a.value(), b.value())}; });
  alu.add("v_fma_f16", [](Half a, Half b, Half c) { return half_fma(a, b, c); }, kKeepsOtherHalf);
  alu.add("v_rcp_f16", [](Half a) { return ToHalf{1 / a.value()}; });
  alu.add("v_exp_f16", [](Half a) { return half_exp2(a.value()); });
  alu.add("v_sqrt_f16", [](Half a) { return ToHalf{square_root(a.value())}; });
  alu.add("v_log_f16", [](Half a) { return ToHalf{log2_of(a.value())}; });
  alu.add(
      "v_min3_f16", [](Half a, Half b, Half c) { return ToHalf{minimum(minimum(a.value(), b.value()), c.value())}; },
      kKeepsOtherHalf);
  alu.add(
      "v_max3_f16", [](Half a, Half b, Half c) { return ToHalf{maximum(maximum(a.value(), b.value()), c.value())}; },
      kKeepsOtherHalf);
  alu.add(
      "v_div_fixup_f16", [](Half a, Half b, Half c) { return ToHalf{division_fixup(a.value(), b.value(), c.value())}; },
      kKeepsOtherHalf);
  for (const std::string name : {"add_f16", "mul_f16", "min_f16", "max_f16", "fma_f16"}) {
    alu.packed("v_pk_" + name, "v_" + name);
  }
  alu.alias("v_fma_mix_f32", "v_fma_f32").accepting(kOpSel | kPacked);
  alu.add(
         "v_fma_mixlo_f16", [](float a, float b, float c) { return ToHalf{std::fma(a, b, c)}; }, kKeepsOtherHalf)
      .accepting(kPacked);
  alu.alias("v_fma_mixhi_f16", "v_fma_mixlo_f16", kWritesHighHalf);
}

template <class Narrow>
ATTEST_INLINE double flushed_element(U32 bits) {
  constexpr U32 kExponent = std::is_same_v<Narrow, Half> ? Half::kInfinityCode : kInfinityBits >> 16;
  return Narrow{(bits & kExponent) == 0 ? bits & 0x8000 : bits}.value();
}

// Whatever the mode, these flush their sources and their result.
template <class Narrow>
void add_dot_product(VectorAlu& alu, const std::string& type) {
  Opcode& dot = alu.add("v_dot2_f32_" + type, [](U32 a, U32 b, float c) {
    const double low = flushed_element<Narrow>(a) * flushed_element<Narrow>(b);
    const double high = flushed_element<Narrow>(a >> 16) * flushed_element<Narrow>(b >> 16);
    return flushed(static_cast<float>(low + high + flushed(c)));
  });
  dot.modifiers = kDpp | kInactiveSource;  // a packed source has no one sign
  dot.types[0] = dot.types[1] = kTypeOf<Narrow>;
  alu.alias("v_dot2c_f32_" + type, "v_dot2_f32_" + type, kAccumulates);
}

}  // namespace

void add_float_opcodes(OpcodeTable& table) {
  VectorAlu alu(table);
  add_fp32(alu);
  add_fp64(alu);
  add_fp16(alu);
  add_dot_product<Half>(alu, "f16");
  add_dot_product<BFloat16>(alu, "bf16");
}

}  // namespace attest::executor
