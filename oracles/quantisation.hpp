// What quantising Q and the weights inside a kernel costs O, worked out key by key. An error term that serves any
// engine must assume the worst of every weight, and in 8 bits that hides most faults. docs/verdict.md derives this.
#pragma once

#include <span>
#include <vector>

#include "attest/oracles/fast/scores.hpp"
#include "attest/reference/numerics.hpp"

namespace attest {

class Quantisation {
 public:
  // Whether the error terms alone cannot price these numerics.
  static bool is_needed(const Problem& problem, const Numerics& numerics);
  // Whether it is needed, or gives a closer bound on rows whose weights are powers of two.
  static bool applies(const Problem& problem, const Numerics& numerics);

  // The problem is a forward one. The arguments must outlive this.
  Quantisation(const Problem& problem, const Numerics& numerics, const TensorData& data);
  Quantisation(const Quantisation&) = delete;
  Quantisation& operator=(const Quantisation&) = delete;

  // For each element of a row of O, whose values are `wanted`. Empty where the error terms stand. `score_error` is how
  // far the kernel's scores can be off, and `magnitudes` is the row of that error term.
  std::span<const double> costs(fast::Head head, int64_t row, std::span<const double> wanted,
                                std::span<const float> magnitudes, double score_error);

 private:
  // An element of Q that may round either way.
  struct Tie {
    size_t column;
    double step;
  };

  void read_values();
  void quantise(std::span<double> query);
  bool weigh(int64_t row);
  bool are_powers_of_two(double score_error) const;
  double rounding_error(double weight, bool is_power_of_two) const;
  double change_by_ties(int64_t key) const;

  const Problem& problem_;
  const Numerics& numerics_;
  const TensorData& data_;
  const OracleOptions options_;
  const fast::Inputs inputs_;
  const bool is_needed_;
  const DataType type_;  // of the weights
  fast::Scores scores_;
  int misses_ = 0;  // rows, one after another, whose weights were no powers of two

  fast::Head head_;
  fast::Head v_head_;
  fast::Matrix<double> values_;
  std::vector<double> descales_;  // per key: the part of V's descale that goes into the weight

  std::vector<Tie> ties_;
  fast::Matrix<double> block_;
  int64_t first_key_ = 0;
  std::span<double> weights_;  // against the row's maximum
  double sink_weight_ = 0;
  double sum_ = 0;
  double top_ = 0;  // what is rounded for a weight of this size is the type's `largest`
  std::vector<double> mask_;
  std::vector<double> results_;
  std::vector<double> costs_;
};

}  // namespace attest
