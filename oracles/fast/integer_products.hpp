// Dot products of rows with few significant bits, as bf16 and fp8 have, at about twice the speed of fp64.
//
// A row is a power of two times 16-bit integers, plus a residual at the few elements that are too small for that.
// The integers multiply exactly, four times as many to an instruction; the residuals are then added in fp64:
// q.k = whole(q).whole(k) + residual(q).k + whole(q).residual(k).
#pragma once

#include "attest/oracles/fast/matrix.hpp"
#include "attest/reference/band.hpp"

namespace attest::fast {

// Every element must fit fp32.
class IntegerProducts {
 public:
  // Returns false, and must not be used, if so many elements have residuals that fp64 is faster.
  bool load(const Matrix<double>& keys);
  // result = factor * left * transpose(keys). `keys` starts on a group, and `left` has at most kMostBlockRows.
  void multiply(const Matrix<double>& left, double factor, KeyRange keys, Matrix<double>& result);

 private:
  class SplitRows {
   public:
    // Stops early, and returns false, once residuals are more than `densest` of the elements.
    bool split(const Matrix<double>& rows, double densest);
    std::span<const Residual> residuals_of(int64_t row) const {
      return std::span(residuals_).subspan(firsts_[row], firsts_[row + 1] - firsts_[row]);
    }
    const Matrix<int32_t>& pairs() const { return pairs_; }
    const std::vector<double>& units() const { return units_; }

   private:
    Matrix<int32_t> pairs_;  // of neighbouring integers
    std::vector<double> units_;
    std::vector<Residual> residuals_;
    std::vector<size_t> firsts_;
  };

  void multiply_chunk(double factor, int64_t first_key, int64_t keys, int64_t first_column, Matrix<double>& result);

  SplitRows keys_;
  Panels<int32_t> key_pairs_;
  Matrix<float> key_columns_;  // transposed, chunk after chunk

  SplitRows left_;
  Matrix<float> whole_left_columns_;
  Matrix<int32_t> whole_products_;
  Storage<double> key_residual_products_;  // a row per key
};

}  // namespace attest::fast
