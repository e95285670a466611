#include "attest/oracles/fast/weight_measures.hpp"

#include <cstring>

#include "attest/oracles/fast/vectorised.hpp"

namespace attest::fast {
namespace {

constexpr int64_t kRun = 64;  // weights between updates of what chance explains

// How many earlier weights in a bin chance explains, for the next `weights`.
int32_t begin_run(RepeatTally& tally, int64_t weights) {
  const float mean = static_cast<float>(tally.seen - tally.bins.back()) / RepeatTally::kBins;
  tally.seen += static_cast<int32_t>(weights);
  return static_cast<int32_t>(mean + 2 * std::sqrt(mean));
}

inline float repeats_of(Bin bin, int32_t beyond_chance) {
  return static_cast<float>(1 + 2 * std::max(bin < RepeatTally::kBins ? beyond_chance : 0, 0));
}

// A strip of columns, whose tallies stay in L1, over one run of rows.
void count_strip(const Matrix<Bin>& bins, int64_t first_row, int64_t first_column, std::span<RepeatTally> strip,
                 Matrix<float>& repeats) {
  const int64_t rows = std::min(kRun, bins.rows() - first_row);
  std::array<int32_t, kGroup> by_chance{};
  for (size_t x = 0; x < strip.size(); ++x) by_chance[x] = begin_run(strip[x], rows);
  int32_t earlier[kRun][kGroup];
  if (strip.size() < kGroup) std::memset(earlier, 0, sizeof earlier);
  // The hardware foresees neither the next strip nor its tallies, which are read at random.
  constexpr int64_t kBytesPerRow = 3 * 64;
  const char* upcoming = reinterpret_cast<const char*>(strip.data() + strip.size()) + first_row * kBytesPerRow;
  for (int64_t row = 0; row < rows; ++row, upcoming += kBytesPerRow) {
    const Bin* const of_row = &bins[first_row + row][first_column];
    for (int64_t at = 0; at < kBytesPerRow; at += 64) __builtin_prefetch(upcoming + at, 1, 2);
    __builtin_prefetch(of_row + kPanelWidth<Bin>);
    __builtin_prefetch(&repeats[first_row + row][first_column]);
#pragma GCC unroll 8
    for (size_t x = 0; x < strip.size(); ++x) earlier[row][x] = strip[x].bins[of_row[x]]++;
  }
  vectorised([&] {
    for (int64_t row = 0; row < rows; ++row) {
      const Bin* const of_row = &bins[first_row + row][first_column];
      float* const found = &repeats[first_row + row][first_column];
#pragma omp simd
      for (size_t x = 0; x < kGroup; ++x) raise_to(found[x], repeats_of(of_row[x], earlier[row][x] - by_chance[x]));
    }
  });
}

}  // namespace

void measure(std::span<const double> weights, Binner binner, float* magnitudes, Bin* bins) {
  vectorised([=] {
    for (size_t at = 0; at < weights.size(); ++at) {
      magnitudes[at] = floored_magnitude(weights[at]);
      bins[at] = binner(magnitudes[at]);
    }
  });
}

void count_row_repeats(std::span<const Bin> bins, float* repeats) {
  vectorised([=] {
    RepeatTally tally;
    for (int64_t first = 0; first < std::ssize(bins); first += kRun) {
      const int64_t count = std::min(kRun, std::ssize(bins) - first);
      const int32_t by_chance = begin_run(tally, count);
      const Bin* const run = &bins[first];
      int32_t earlier[kRun];
#pragma GCC unroll 8
      for (int64_t at = 0; at < count; ++at) earlier[at] = tally.bins[run[at]]++;
      for (int64_t at = 0; at < count; ++at) {
        raise_to(repeats[first + at], repeats_of(run[at], earlier[at] - by_chance));
      }
    }
  });
}

void count_column_repeats(const Matrix<Bin>& bins, std::span<RepeatTally> tallies, Matrix<float>& repeats) {
  for (int64_t column = 0; column < bins.columns(); column += kGroup) {
    const std::span<RepeatTally> strip = tallies.subspan(column, std::min<int64_t>(kGroup, bins.columns() - column));
    for (int64_t row = 0; row < bins.rows(); row += kRun) count_strip(bins, row, column, strip, repeats);
  }
}

double square(std::span<const float> magnitudes, float* repeats) {
  const size_t whole = magnitudes.size() / kGroup * kGroup;
  std::array<float, kGroup> places;
  vectorised([=, &places] {
    for (size_t at = 0; at < magnitudes.size(); ++at) repeats[at] *= floored_square(magnitudes[at]);
    std::array<float, kGroup> sums{};
    for (size_t at = 0; at < whole; at += kGroup) {
      for (size_t place = 0; place < kGroup; ++place) sums[place] += repeats[at + place];
    }
    places = sums;
  });
  double sum = 0;
  for (size_t at = whole; at < magnitudes.size(); ++at) sum += repeats[at];
  for (const float place : places) sum += place;
  return sum;
}

}  // namespace attest::fast
