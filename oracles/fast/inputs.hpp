// A problem's inputs as the fast oracle reads them: rows of doubles, with scales applied.
#pragma once

#include "attest/oracles/fast/matrix.hpp"
#include "attest/oracles/oracle.hpp"
#include "attest/oracles/rounding_errors.hpp"

namespace attest::fast {

struct Head {
  int64_t batch = -1;
  int64_t index = -1;

  bool operator==(const Head&) const = default;
};

class Inputs {
 public:
  Inputs(const Problem& problem, const TensorData& data, const OracleOptions& options);

  const Problem& problem() const { return problem_; }
  const OracleOptions& options() const { return options_; }
  bool error_terms() const { return options_.error_terms; }
  DataType type() const { return resolution_of(problem_); }

  // The element for a head of a tensor that broadcasts, or `otherwise` if the port is not in use.
  double scalar(Port port, double otherwise, Head head = {0, 0}) const;
  // The descale that a whole head of Q, K or V shares. It is 1 for block descales, which read_rows() applies.
  double head_descale(Port operand, Head head) const;
  // As many rows from `first_row` on as `rows` has, times `factor`.
  void read_rows(Port port, Head head, int64_t first_row, double factor, Matrix<double>& rows) const;
  // Columns from `first_column` on, in a tensor that may broadcast.
  void read_columns(Port port, Head head, int64_t row, int64_t first_column, std::span<double> values) const;

  // Rules 12 and 38: sets the hidden ones among the scores from `first_key` on to -inf.
  void hide_keys(Head head, int64_t row, int64_t first_key, std::span<double> scores) const;

  // Rule 13: r, and M from `first_key` on.
  double dropout_scale() const { return dropout_scale_; }
  void read_dropout_mask(Head head, int64_t row, int64_t first_key, std::span<double> mask) const;

 private:
  const SparseBuffer& buffer(Port port) const { return data_.at(problem_.layout(port).uid); }
  uint64_t integer(Port port) const;
  void draw_dropout_mask(Head head, int64_t row, int64_t first_key, std::span<double> mask) const;

  const Problem& problem_;
  const TensorData& data_;
  const OracleOptions& options_;
  double dropout_scale_ = 1;
};

}  // namespace attest::fast
