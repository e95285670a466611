#include "attest/reference/cases/recipe.hpp"

#include <algorithm>

#include "attest/reference/support/clones.hpp"
#include "attest/reference/support/random.hpp"

namespace attest {
namespace {

// Stored cases depend on every constant and operation here; changing one is a new format version.
class RowNoise {
 public:
  RowNoise(uint64_t seed, int64_t uid, const Index4& start) : key_(derive_seed(seed, uid)) {
    for (size_t axis = 0; axis < 3; ++axis) key_ = derive_seed(key_, start[axis]);
  }

  double uniform(size_t column, double lo, double hi) const {
    return lo + (hi - lo) * (static_cast<double>(static_cast<int64_t>(bits(column) >> 32)) * 0x1p-32);
  }

  // Uses the bits that uniform() leaves.
  bool chance(size_t column, double probability) const {
    return static_cast<double>(static_cast<uint32_t>(bits(column))) * 0x1p-32 < probability;
  }

  // The sum of four uniform draws, with mean 0 and variance 1. It needs no transcendental function.
  double bell(size_t column) const {
    constexpr double kSqrt3 = 1.7320508075688772;
    const uint64_t draws = bits(column);
    const uint64_t sum = (draws & 0xFFFF) + (draws >> 16 & 0xFFFF) + (draws >> 32 & 0xFFFF) + (draws >> 48);
    return static_cast<double>(static_cast<int64_t>(sum) - 2 * int64_t{0xFFFF}) * (kSqrt3 * 0x1p-16);
  }

 private:
  uint64_t bits(size_t column) const { return scramble(key_ + column * kGoldenGamma); }
  uint64_t key_;
};

template <class Element>
void fill(std::span<double> row, Element element) {
  for (size_t column = 0; column < row.size(); ++column) row[column] = element(column);
}

ATTEST_CLONED void fill_uniform(RowNoise noise, double lo, double hi, std::span<double> row) {
  for (size_t x = 0; x < row.size(); ++x) row[x] = noise.uniform(x, lo, hi);
}

ATTEST_CLONED void fill_bell(RowNoise noise, double lo, double hi, std::span<double> row) {
  for (size_t x = 0; x < row.size(); ++x) row[x] = (lo + hi) / 2 + (hi - lo) / 2 * noise.bell(x);
}

// Kept reduced, since the plain index can overflow.
uint64_t cyclic_position(const Index4& shape, const Index4& start, uint64_t period) {
  uint64_t position = 0;
  for (size_t axis = 0; axis < 4; ++axis) position = (position * shape[axis] + start[axis]) % period;
  return position;
}

}  // namespace

Recipe Recipe::times(double factor) const {
  Recipe scaled = *this;
  scaled.value *= factor;
  if (kind != Kind::Fixed && kind != Kind::Values && kind != Kind::Indicator) {
    scaled.lo *= factor;
    scaled.hi *= factor;
  }
  for (double& each : scaled.values) each *= factor;
  if (lead) scaled.lead = {lead->base * factor, lead->slope * factor, lead->spike * factor, lead->spike_row};
  return scaled;
}

void fill_row(const Recipe& recipe, uint64_t case_seed, int64_t uid, const Index4& shape, const Index4& start,
              std::span<double> row) {
  const RowNoise noise(recipe.seed.value_or(case_seed), uid, start);
  const int64_t row_index = start[2];
  const double lo = recipe.lo;
  const double hi = recipe.hi;
  switch (recipe.kind) {
    case Recipe::Kind::Uniform:
      fill_uniform(noise, lo, hi, row);
      break;
    case Recipe::Kind::Bell:
      fill_bell(noise, lo, hi, row);
      break;
    case Recipe::Kind::Fixed:
      std::fill(row.begin(), row.end(), recipe.value);
      break;
    case Recipe::Kind::Values: {
      const uint64_t first = cyclic_position(shape, start, recipe.values.size());
      fill(row, [&](size_t x) { return recipe.values[(first + x) % recipe.values.size()]; });
      break;
    }
    case Recipe::Kind::Alternating:
      fill(row, [&](size_t x) { return (row_index % 2 == 0 ? 1 : -1) * noise.uniform(x, lo, hi); });
      break;
    case Recipe::Kind::Sprinkled:
      fill(row, [&](size_t x) { return noise.chance(x, recipe.density) ? recipe.value : noise.uniform(x, lo, hi); });
      break;
    case Recipe::Kind::Indicator: {
      const bool in_batch = recipe.batch.value_or(start[0]) == start[0];
      fill(row, [&](size_t x) { return in_batch && row_index - static_cast<int64_t>(x) == recipe.first_row ? 1 : 0; });
      break;
    }
  }
  if (recipe.lead && !row.empty()) {
    const LeadColumn& lead = *recipe.lead;
    row[0] = lead.base + lead.slope * static_cast<double>(row_index) + (row_index == lead.spike_row ? lead.spike : 0);
  }
}

}  // namespace attest
