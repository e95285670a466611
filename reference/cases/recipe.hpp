// How an input tensor is filled. An element depends only on the seed, the tensor's uid and its logical index, so
// the dense, ragged and paged forms of a tensor hold the same data, on any machine.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace attest {

using Index4 = std::array<int64_t, 4>;  // batch, head, row, column

// Replaces column 0 by `base + slope * row`, plus `spike` in `spike_row`. With such a column in both Q and K,
// scores can be shifted, made to rise to a late maximum, or dominated by one key.
struct LeadColumn {
  double base = 0;
  double slope = 0;
  double spike = 0;
  int64_t spike_row = 0;

  bool operator==(const LeadColumn&) const = default;
};

struct Recipe {
  enum class Kind {
    Uniform,      // in [lo, hi]
    Bell,         // bell-shaped, centred between lo and hi, which lie one standard deviation away
    Fixed,        // `value` everywhere
    Values,       // `values` in logical order, cycling
    Alternating,  // uniform in [lo, hi], negated in odd rows, so that sums over rows cancel
    Sprinkled,    // `value` with probability `density`, else uniform in [lo, hi]
    Indicator,    // 1 where row == first_row + column (in `batch` only, if set), else 0; the mask probe
  };

  Kind kind = Kind::Uniform;
  double lo = -1;
  double hi = 1;
  double value = 0;
  double density = 0;
  std::vector<double> values;
  int64_t first_row = 0;
  std::optional<int64_t> batch;
  std::optional<LeadColumn> lead;
  std::optional<uint64_t> seed;  // replaces the case's seed

  static Recipe uniform(double lo, double hi) { return {.kind = Kind::Uniform, .lo = lo, .hi = hi}; }
  static Recipe bell(double deviation) { return {.kind = Kind::Bell, .lo = -deviation, .hi = deviation}; }
  static Recipe fixed(double value) { return {.kind = Kind::Fixed, .value = value}; }

  Recipe times(double factor) const;  // `factor` is positive; an indicator stays as it is

  bool operator==(const Recipe&) const = default;
};

// The unrounded elements of the row that starts at `start`, in a tensor of logical shape `shape`.
void fill_row(const Recipe& recipe, uint64_t case_seed, int64_t uid, const Index4& shape, const Index4& start,
              std::span<double> row);

}  // namespace attest
