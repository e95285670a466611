// Rule 1 up to the softmax, for a block of one head's rows against the keys that any of them sees.
#pragma once

#include <functional>

#include "attest/oracles/fast/alignment.hpp"
#include "attest/oracles/fast/inputs.hpp"
#include "attest/oracles/fast/integer_products.hpp"

namespace attest::fast {

// The rows of K or V of one head, laid out for products of the form rows * transpose(these).
class TransposedRows {
 public:
  // Products are quicker if the left rows hold only values of a stored type.
  explicit TransposedRows(bool takes_stored_rows = true) : takes_stored_rows_(takes_stored_rows) {}

  void load(const Matrix<double>& rows, const Problem& problem, int64_t batch);
  // Times `factor`. `keys` starts on a group.
  void multiply(const Matrix<double>& left, double factor, KeyRange keys, Matrix<double>& result);
  Norms largest_norms(KeyRange keys) const;
  bool is_finite() const { return is_finite_; }

 private:
  bool takes_stored_rows_;
  bool as_integers_ = false;
  IntegerProducts integers_;
  Panels<double> panels_;
  Matrix<double> scaled_left_;
  std::vector<double> norms_;
  std::vector<double> aligned_norms_;  // empty if they equal the plain ones
  bool is_finite_ = true;
  // From row to row, the visible keys mostly stay or grow at their end.
  mutable KeyRange measured_;
  mutable Norms largest_;
};

bool all_finite(const Matrix<double>& rows);

// Besides a dot product, scale, descales, log2(e), bias, the subtraction and the exponential each round once or twice.
inline constexpr double kRoundingSteps = 8;

// How far a kernel's scores in one row can lie from the true ones; see ErrorTerms.
struct ScoreError {
  double score = 0;
  double query = 0;
};

struct ScoreRow {
  KeyRange keys;             // that the band leaves visible
  int64_t first_column = 0;  // of those in the block
  std::span<double> scores;  // theirs; -inf where something else masks them
  Extremes extremes;
};

class Scores {
 public:
  using Alteration = std::function<void(std::span<double> query)>;

  explicit Scores(const Inputs& inputs, bool alters_queries = false)
      : inputs_(inputs), transposed_keys_(!alters_queries) {}

  // Blocks this tall keep the scores of long rows within a few megabytes.
  static int64_t block_rows(int64_t keys) { return keys <= 4096 ? kMostBlockRows : keys <= 65536 ? 48 : 12; }

  // Returns whether the head has other keys than the last.
  bool select(Head head);
  const Matrix<double>& keys() const { return keys_; }
  double factor() const { return factor_; }
  bool keys_are_finite() const { return transposed_keys_.is_finite(); }

  // Fills `block` with the products of live rows, and returns the keys that its columns stand for.
  KeyRange multiply(int64_t first_row, int64_t rows, Matrix<double>& block, const Alteration& alter = nullptr);
  // Turns a row of that block into scores, with zeros outside the band.
  ScoreRow finish(int64_t row_in_block, Matrix<double>& block);
  // Of the row last finished, under a softcap.
  std::span<const double> tanh_values() const { return tanh_values_; }
  // `shift` is what the exponentials are taken against.
  ScoreError error(int64_t row_in_block, const ScoreRow& row, double shift) const;

 private:
  void apply_softcap(double cap, std::span<double> scores);
  void apply_bias(int64_t query, const ScoreRow& row);

  const Inputs& inputs_;
  Head head_;
  Head k_head_;
  double factor_ = 1;  // the scale and the descales
  double alibi_slope_ = 0;
  Matrix<double> keys_;
  TransposedRows transposed_keys_;
  Matrix<double> queries_;
  int64_t first_row_ = 0;
  KeyRange block_keys_;
  std::vector<double> tanh_values_;
  std::vector<double> bias_;
};

}  // namespace attest::fast
