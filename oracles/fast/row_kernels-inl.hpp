// The vector kernels that walk along a row.
#if defined(ATTEST_ROW_KERNELS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef ATTEST_ROW_KERNELS_INL
#undef ATTEST_ROW_KERNELS_INL
#else
#define ATTEST_ROW_KERNELS_INL
#endif

#include <numbers>

#include "attest/oracles/fast/lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace attest::fast::HWY_NAMESPACE {

inline double dot(std::span<const double> a, std::span<const double> b) {
  const size_t whole = a.size() / kGroup * kGroup;
  double sum = sum_of(a.first(whole), 0, [&](const double* at) HWY_ATTR {
    return hn::LoadU(kDoubles, at) * hn::LoadU(kDoubles, b.data() + (at - a.data()));
  });
  for (size_t at = whole; at < a.size(); ++at) sum += a[at] * b[at];
  return sum;
}

inline Extremes extremes(std::span<const double> values) {
  Doubles lowest = all(kInfinity);
  Doubles highest = all(-kInfinity);
  for_each_group(values, values.empty() ? 0 : values[0], [&](const double* group) HWY_ATTR {
    for_each_vector([&](size_t v) HWY_ATTR {
      lowest = hn::Min(lowest, hn::LoadU(kDoubles, group + v * kLanes));
      highest = hn::Max(highest, hn::LoadU(kDoubles, group + v * kLanes));
    });
  });
  // Adding zero hides which sign of zero a level's minimum and maximum prefer.
  return {hn::GetLane(hn::MinOfLanes(kDoubles, lowest)) + 0.0, hn::GetLane(hn::MaxOfLanes(kDoubles, highest)) + 0.0};
}

inline size_t find(std::span<const double> values, double wanted) {
  size_t at = 0;
  while (at + kLanes <= values.size() && hn::AllFalse(kDoubles, hn::LoadU(kDoubles, &values[at]) == all(wanted))) {
    at += kLanes;
  }
  return std::find(values.begin() + at, values.end(), wanted) - values.begin();
}

// Keeps a NaN.
HWY_INLINE Doubles clamped(Doubles x, double lowest, double highest) {
#if HWY_TARGET == HWY_SCALAR
  return Doubles(std::clamp(x.raw, lowest, highest));
#else
  return hn::Min(all(highest), hn::Max(all(lowest), x));  // x86 gives the second of two that do not compare
#endif
}

// exp(x) = power * (1 + excess), with power a power of two.
struct SplitExponentials {
  Doubles powers[kGroupVectors];
  Doubles excesses[kGroupVectors];
};

// Of argument(x), for a group. Its vectors take each step together, which hides the latency of the step.
template <class Argument>
HWY_INLINE SplitExponentials split_exponentials(const double* group, Argument argument) {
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

  SplitExponentials split;
  Doubles r[kGroupVectors];
  Doubles r_squared[kGroupVectors];
  for_each_vector([&](size_t v) HWY_ATTR {
    r[v] = pinned(clamped(argument(hn::LoadU(kDoubles, group + v * kLanes)), kLowestExponent, kHighestExponent));
  });
  for_each_vector([&](size_t v)
                      HWY_ATTR { split.powers[v] = pinned(fused(r[v], all(std::numbers::log2e), all(kRounder))); });
  for_each_vector([&](size_t v) HWY_ATTR {
    const Doubles n = split.powers[v] - all(kRounder);
    r[v] = pinned(fused(n, all(-kLn2Remainder), fused(n, all(-std::numbers::ln2), r[v])));
    split.powers[v] =
        hn::BitCast(kDoubles, hn::ShiftLeft<52>(hn::BitCast(hn::ScalableTag<uint64_t>(), split.powers[v])));
  });
  for_each_vector([&](size_t v) HWY_ATTR { r_squared[v] = r[v] * r[v]; });
  // Horner's rule on pairs of terms, which halves the chain of dependent operations.
#pragma GCC unroll 8
  for (int term = kDegree; term >= 2; term -= 2) {
    for_each_vector([&](size_t v) HWY_ATTR {
      const Doubles pair = fused(all(kInverseFactorials[term]), r[v], all(kInverseFactorials[term - 1]));
      split.excesses[v] = pinned(term == kDegree ? pair : fused(split.excesses[v], r_squared[v], pair));
    });
  }
  for_each_vector([&](size_t v) HWY_ATTR { split.excesses[v] = split.excesses[v] * r[v]; });
  return split;
}

inline double exponentiate(std::span<double> values, double shift) {
  GroupSum sum;
  for_each_group(values, -kInfinity, [&](double* group) HWY_ATTR {
    const SplitExponentials split = split_exponentials(group, [shift](Doubles x) HWY_ATTR { return x - all(shift); });
    for_each_vector([&](size_t v) HWY_ATTR {
      const auto is_masked = hn::LoadU(kDoubles, group + v * kLanes) == all(-kInfinity);
      const Doubles result = hn::IfThenZeroElse(is_masked, fused(split.powers[v], split.excesses[v], split.powers[v]));
      hn::StoreU(result, kDoubles, group + v * kLanes);
      sum.add(v, result);
    });
  });
  return sum.total();
}

inline void tanh(std::span<double> values) {
  for_each_group(values, 0, [](double* group) HWY_ATTR {
    const SplitExponentials split = split_exponentials(group, [](Doubles x) HWY_ATTR { return all(2) * x; });
    for_each_vector([&](size_t v) HWY_ATTR {
      const Doubles expm1 = fused(split.powers[v], split.excesses[v], split.powers[v] - all(1));
      hn::StoreU(expm1 / (expm1 + all(2)), kDoubles, group + v * kLanes);
    });
  });
}

inline double sum(std::span<const double> values) {
  return sum_of(values, 0, [](const double* at) HWY_ATTR { return hn::LoadU(kDoubles, at); });
}

inline double subnormal_loss(std::span<const double> values, SubnormalRange range) {
  return sum_of(values, 0, [range](const double* at) HWY_ATTR {
    const Doubles magnitude = hn::Abs(hn::LoadU(kDoubles, at));
    return hn::IfThenElseZero(magnitude < all(range.normal), hn::Min(magnitude, all(range.step)));
  });
}

}  // namespace attest::fast::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
