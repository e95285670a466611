// O is an average of the visible rows of V, however uncertain the scores are. docs/verdict.md derives the allowances.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "attest/oracles/fast/inputs.hpp"
#include "attest/reference/numerics.hpp"

namespace attest {

class ValueRange {
 public:
  // The problem is a forward one. The arguments must outlive the range.
  ValueRange(const Problem& problem, const Expected& expected, const Numerics& numerics, const TensorData& data);
  ValueRange(const ValueRange&) = delete;
  ValueRange& operator=(const ValueRange&) = delete;

  // Lowers how far each element of a row of O may lie below and above its expected value. It is fastest on rows in
  // order, and does nothing where V is not finite or cannot have given the expected value.
  void narrow(int64_t position, fast::Head head, int64_t row, std::span<double> below, std::span<double> above);

 private:
  // The least and the most that a kernel's normalised weights add up to.
  struct Total {
    double least;
    double most;
  };

  bool is_wide(int64_t position) const;
  void select(fast::Head head);
  void gather(int64_t row);
  void read_factors(int64_t row, KeyRange keys);
  void include(std::span<const double> values, double factor);
  Total total_weight(int64_t position) const;

  const Problem& problem_;
  const Expected& expected_;
  const ExpectedTensor& o_;
  const Numerics& numerics_;
  const OracleOptions options_;
  const fast::Inputs inputs_;
  const DataType weights_;
  const double gain_;
  std::optional<RowFinder> dump_rows_;

  fast::Head head_;
  fast::Head v_head_;
  bool has_sink_ = false;
  bool values_are_finite_ = false;
  double head_gain_ = 1;
  fast::Matrix<double> values_;

  std::vector<double> factors_;  // per key: dropout's M, or NaN if the key is hidden
  std::vector<double> bias_;
  KeyRange gathered_;  // the keys that the next three cover
  int64_t summands_ = 0;
  std::vector<double> lowest_;
  std::vector<double> highest_;
};

}  // namespace attest
