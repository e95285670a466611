// The fp32 factors from which error terms are summed: magnitudes of weights, and their squares times their repeats.
#pragma once

#include <algorithm>
#include <array>
#include <bit>

#include "attest/oracles/fast/matrix.hpp"
#include "attest/reference/number_format.hpp"

namespace attest::fast {

// The factors are at most about 1. Those that are not zero are raised to these floors, so that no product underflows
// and a sum is zero only if it truly is.
inline constexpr float kMagnitudeFloor = 0x1p-60F;
inline constexpr float kRootFloor = 0x1p-30F;

inline float floored_magnitude(double value) {
  return static_cast<float>(std::max<double>(std::abs(value), value == 0 ? 0 : kMagnitudeFloor));
}
inline float floored_square(float magnitude) {
  const float root = std::max(magnitude, magnitude == 0 ? 0 : kRootFloor);
  return root * root;
}

// Equal weights round alike, so their errors add up where independent ones would cancel. A tally follows the weights
// of one sum and tells how many times each must count in the sum of squares: 1, 3, 5... along a run of equal ones,
// which makes n^2 for n of them, and about 1 where bins fill no faster than by chance.
struct RepeatTally {
  static constexpr uint32_t kBins = 256;

  int32_t seen = 0;
  std::array<int32_t, kBins + 1> bins{};  // the last takes weights at or below the floor
};

using Bin = uint16_t;

// Sorts magnitudes into bins a sixteenth of a unit in the last place of the inputs' format wide.
class Binner {
 public:
  explicit Binner(DataType input) : shift_(std::clamp(23 - 4 - format_of(input).mantissa_bits, 0, 23 - 8)) {}

  Bin operator()(float magnitude) const {
    const uint32_t bin = (std::bit_cast<uint32_t>(magnitude) >> shift_) % RepeatTally::kBins;
    return static_cast<Bin>(magnitude > kMagnitudeFloor ? bin : RepeatTally::kBins);
  }

 private:
  int shift_;
};

void measure(std::span<const double> weights, Binner binner, float* magnitudes, Bin* bins);

// Each raises its repeats to what the tallies find: of one sum along the row, or of one sum down each column.
void count_row_repeats(std::span<const Bin> bins, float* repeats);
void count_column_repeats(const Matrix<Bin>& bins, std::span<RepeatTally> tallies, Matrix<float>& repeats);

// Replaces each repeats[i] by repeats[i] * magnitudes[i]^2, floored, and returns their sum.
double square(std::span<const float> magnitudes, float* repeats);

}  // namespace attest::fast
