#include "attest/fuzz/campaign/size_formula.hpp"

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "attest/reference/support/arithmetic.hpp"

namespace attest {
namespace {

using enum SizeTerm::Form;

constexpr int kPairsTried = 4;
constexpr int64_t kSteepest = int64_t{1} << 20;
constexpr int64_t kLongestSearch = int64_t{1} << 16;
// In query-key pairs, as in the largest cases that are drawn blind.
constexpr int64_t kMostWork = int64_t{1} << 20;

// The simplest come first, and win a tie.
std::vector<SizeTerm> all_terms() {
  std::vector<SizeTerm> terms;
  terms.reserve(256);
  for (uint8_t size = 0; size < kSizeCount; ++size) terms.push_back({Plain, Size{size}, Size{size}});
  for (const Size size : {kQueries, kKeys, kLeftBound, kRightBound}) {
    for (int64_t tile = 4; tile <= 1024; tile *= 2) {
      for (const auto form : {Remainder, Quotient, Tiles}) terms.push_back({form, size, size, tile});
    }
  }
  for (uint8_t size = 0; size < kSizeCount; ++size) {
    for (uint8_t other = 0; other < size; ++other) {
      for (const auto form : {Sum, Difference, Product}) terms.push_back({form, Size{size}, Size{other}});
    }
  }
  return terms;
}

// Halves what no goal depends on until the case costs no more than a large blind one. False if it still does.
bool make_affordable(Sizes& sizes, const SizeSet& settled) {
  const auto work = [&] {
    return static_cast<double>(round_up(sizes[kQueries], 32) * round_up(sizes[kKeys], 32)) *
           static_cast<double>(sizes[kBatches] * sizes[kKvHeads] * sizes[kGroupSize]);
  };
  for (const Size size : {kBatches, kKvHeads, kGroupSize, kQueries, kKeys}) {
    while (!settled[size] && sizes[size] > 1 && 8 * work() > kMostWork) sizes[size] /= 2;
  }
  return work() <= kMostWork;
}

}  // namespace

int64_t SizeTerm::of(const Sizes& sizes) const {
  const int64_t value = sizes[size];
  switch (form) {
    case Plain:
      return value;
    case Remainder:
      return value % tile;
    case Quotient:
      return value / tile;
    case Tiles:
      return divide_up(value, tile);
    case Sum:
      return value + sizes[other];
    case Difference:
      return value - sizes[other];
    case Product:
      break;
  }
  return value * sizes[other];
}

std::optional<SizeFormula> SizeFormula::fit(std::span<const Point> points, Random& random) {
  static const std::vector<SizeTerm> kTerms = all_terms();
  std::optional<SizeFormula> best;
  auto most = static_cast<ptrdiff_t>(kFewestPoints) - 1;
  for (int pair = 0; pair < kPairsTried; ++pair) {
    const Point& first = points[random.bits() % points.size()];
    const Point& second = points[random.bits() % points.size()];
    const int64_t rise = second.value - first.value;
    for (const SizeTerm& term : kTerms) {
      const int64_t run = term.of(second.sizes) - term.of(first.sizes);
      if (run == 0 || rise % run != 0 || std::abs(rise / run) > kSteepest) continue;
      const SizeFormula formula(term, rise / run, first.value - rise / run * term.of(first.sizes));
      const auto explained =
          std::ranges::count_if(points, [&](const Point& each) { return formula.of(each.sizes) == each.value; });
      if (explained <= most) continue;
      most = explained;
      best = formula;
    }
  }
  return best;
}

bool SizeFormula::solve(int sign, const Space& space, Random& random, Sizes& sizes, SizeSet& settled) const {
  const Size size = settled[term_.size] || (!settled[term_.other] && random.chance(0.5)) ? term_.other : term_.size;
  if (settled[size]) return false;
  // A remainder has many answers. The one nearest to the present size is taken.
  std::optional<std::pair<int64_t, int64_t>> least;
  Sizes best = sizes;
  Sizes tried = sizes;
  const int64_t limit = std::min(limit_of(size, space, sizes), kLongestSearch);
  for (tried[size] = 1; tried[size] <= limit; ++tried[size]) {
    const int64_t value = of(tried);
    const std::pair distance(std::abs(value), std::abs(tried[size] - sizes[size]));
    if ((value > 0) - (value < 0) != sign || (least && distance >= *least)) continue;
    least = distance;
    best = tried;
  }
  const SizeSet needed = SizeSet(settled).set(term_.size).set(term_.other);
  if (!least || !make_affordable(best, needed)) return false;
  sizes = best;
  settled = needed;
  return true;
}

}  // namespace attest
