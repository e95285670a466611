// Sums of weight * operand, such as P V, with the two sums that their error terms need: of |weight * operand| and of
// repeats * (weight * operand)^2.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>

#include "attest/oracles/fast/weight_measures.hpp"
#include "attest/reference/problem.hpp"

namespace attest::fast {

enum class Terms { None, Squares, All };

// A block of weights, or of sums.
struct Planes {
  Matrix<double> values;
  Matrix<float> magnitudes;
  Matrix<float> squares;

  void reset(int64_t rows, int64_t columns, Terms terms);
  void shape_terms(Terms terms);  // like the values, with arbitrary contents
};

// Which weights meet which rows of the operand.
struct Overlap {
  int64_t first_weight_column = 0;
  int64_t first_operand_row = 0;
  int64_t depth = 0;
};

class Operand {
 public:
  void load(const Matrix<double>& rows, Terms terms);

  // Magnitudes and roots of squares are in units of their column's largest magnitude.
  std::span<const double> largest() const { return largest_; }
  std::span<const double> totals() const { return totals_; }  // of each column's magnitudes

  // sums += weights * operand. `movement` gains the size of what each tile of kMovementDepth operand rows adds.
  void add_product(const Planes& weights, const Overlap& overlap, Planes& sums,
                   Matrix<double>* movement = nullptr) const;
  // sums, from `first_sum` on, += transpose(weights) * operand, from `first_row` on
  void add_transposed_product(const Planes& weights, int64_t first_row, Planes& sums, int64_t first_sum) const;

 private:
  void load_terms(const Matrix<double>& rows);

  Terms terms_ = Terms::None;
  Panels<double> values_;
  Panels<float> magnitudes_;
  Panels<float> squares_;
  std::vector<double> largest_;
  std::vector<double> totals_;
};

// For storing an error term: to 8 significant bits.
inline float round_up(double term) {
  constexpr uint32_t kDroppedBits = 0xFFFF;
  // The sum keeps a term that is too small for fp32 from becoming zero; the comparison turns NaN into infinity.
  const auto narrow = static_cast<float>(term < 0x1p127 ? term + (term == 0 ? 0 : 0x1p-149) : INFINITY);
  return std::bit_cast<float>((std::bit_cast<uint32_t>(narrow) + kDroppedBits) & ~kDroppedBits);
}

}  // namespace attest::fast
