// What the vector kernels share. The guard is Highway's, which admits the file once for each SIMD level.
#if defined(ATTEST_LANES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef ATTEST_LANES_INL
#undef ATTEST_LANES_INL
#else
#define ATTEST_LANES_INL
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>

#include "attest/oracles/fast/vector_kernels.hpp"

HWY_BEFORE_NAMESPACE();
namespace attest::fast::HWY_NAMESPACE {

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

// Makes the compiler finish a value here, in the order written.
template <class V>
HWY_INLINE V pinned(V value) {
#if HWY_TARGET != HWY_SCALAR
  asm volatile("" : "+v"(value.raw));
#endif
  return value;
}

constexpr size_t kGroupVectors = kGroup / kLanes;

template <class Visit>
HWY_INLINE void for_each_vector(Visit visit) {
#pragma GCC unroll 4
  for (size_t v = 0; v < kGroupVectors; ++v) visit(v);
}

// Calls visit(group) on whole groups; the last is a copy, filled up with `filler`.
template <class T, class Visit>
HWY_INLINE void for_each_group(std::span<T> values, double filler, Visit visit) {
  const size_t whole = values.size() / kGroup * kGroup;
  std::array<double, kGroup> last;
  if (whole < values.size()) {
    last.fill(filler);
    std::copy(values.begin() + whole, values.end(), last.begin());
  }
  for (size_t at = 0; at < values.size(); at += kGroup) visit(at < whole ? values.data() + at : last.data());
  if constexpr (!std::is_const_v<T>) std::copy_n(last.begin(), values.size() - whole, values.begin() + whole);
}

class GroupSum {
 public:
  HWY_INLINE GroupSum() {
    for (Doubles& place : places_) place = all(0);
  }
  HWY_INLINE void add(size_t v, Doubles values) { places_[v] = places_[v] + values; }
  HWY_INLINE double total() const {
    std::array<double, kGroup> places;
    for (size_t v = 0; v < kGroupVectors; ++v) hn::StoreU(places_[v], kDoubles, places.data() + v * kLanes);
    return std::accumulate(places.begin(), places.end(), 0.0);
  }

 private:
  Doubles places_[kGroupVectors];
};

// The sum of what `map(address)` gives for each vector.
template <class Map>
HWY_INLINE double sum_of(std::span<const double> values, double filler, Map map) {
  GroupSum sum;
  for_each_group(values, filler, [&](const double* group) HWY_ATTR {
    for_each_vector([&](size_t v) HWY_ATTR { sum.add(v, map(group + v * kLanes)); });
  });
  return sum.total();
}

}  // namespace attest::fast::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
