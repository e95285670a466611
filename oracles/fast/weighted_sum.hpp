// Sums of weight * operand, such as P V, with the two sums that their error terms need: of |weight * operand| and of
// repeats * (weight * operand)^2.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "attest/oracles/fast/matrix.hpp"
#include "attest/reference/problem.hpp"

namespace attest::fast {

// A block of weights, or of sums. Without error terms, only `values` is used.
struct Planes {
  Matrix<double> values;
  Matrix<float> magnitudes;
  Matrix<float> squares;

  void reset(int64_t rows, int64_t columns, bool error_terms);
  void reset_terms() {
    magnitudes.reset(values.rows(), values.columns());
    squares.reset(values.rows(), values.columns());
  }
};

// Which weights meet which rows of the operand.
struct Overlap {
  int64_t first_weight_column = 0;
  int64_t first_operand_row = 0;
  int64_t depth = 0;
};

class Operand {
 public:
  void load(const Matrix<double>& rows, bool error_terms);

  // Magnitudes and roots of squares are in units of their column's largest magnitude.
  std::span<const double> largest() const { return largest_; }

  // sums += weights * operand
  void add_product(const Planes& weights, const Overlap& overlap, Planes& sums) const;
  // sums, from `first_sum` on, += transpose(weights) * operand, from `first_row` on
  void add_transposed_product(const Planes& weights, int64_t first_row, Planes& sums, int64_t first_sum) const;

 private:
  void load_terms(const Matrix<double>& rows);

  bool error_terms_ = false;
  Panels<double> values_;
  Panels<float> magnitudes_;
  Panels<float> squares_;
  std::vector<double> largest_;
};

// Equal weights round alike, so their errors add up where independent ones would cancel. A tally follows the weights
// of one sum and tells how many times each must count in the sum of squares: 1, 3, 5... along a run of equal ones,
// which makes n^2 for n of them, and about 1 where bins fill no faster than by chance.
class RepeatTally {
 public:
  // Bins are a sixteenth of a unit in the last place of the inputs' format wide.
  static int bin_shift(DataType input) { return std::clamp(23 - 4 - format_of(input).mantissa_bits, 0, 23 - 8); }

  float add(float magnitude, int bin_shift) {
    if (magnitude <= kMagnitudeFloor) return 1;
    if (++seen_ % 32 == 0) {
      const float mean = static_cast<float>(seen_) / kBins;
      by_chance_ = static_cast<int32_t>(mean + 2 * std::sqrt(mean));
    }
    const int32_t earlier = bins_[(std::bit_cast<uint32_t>(magnitude) >> bin_shift) % kBins]++;
    return static_cast<float>(1 + 2 * std::max(0, earlier - by_chance_));
  }

 private:
  static constexpr uint32_t kBins = 256;

  uint32_t seen_ = 0;
  int32_t by_chance_ = 0;
  std::array<int32_t, kBins> bins_{};
};

// Fills `squares` for the weights of one sum, and returns their total.
double square_with_repeats(std::span<const float> magnitudes, int bin_shift, float* squares);

// For storing an error term: to 8 significant bits.
inline float round_up(double term) {
  constexpr uint32_t kDroppedBits = 0xFFFF;
  // The sum keeps a term that is too small for fp32 from becoming zero; the comparison turns NaN into infinity.
  const float narrow = term < 0x1p127 ? static_cast<float>(term == 0 ? 0 : term + 0x1p-149) : INFINITY;
  return std::bit_cast<float>((std::bit_cast<uint32_t>(narrow) + kDroppedBits) & ~kDroppedBits);
}

}  // namespace attest::fast
