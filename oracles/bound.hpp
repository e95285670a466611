// How far a correct kernel may lie from the oracle: its error terms, priced with the route's arithmetic.
// docs/verdict.md derives each step.
#pragma once

#include <span>

#include "attest/oracles/oracle.hpp"
#include "attest/oracles/rounding_errors.hpp"
#include "attest/reference/numerics.hpp"

namespace attest {

// The format of the weights for which ErrorTerms::underflow is worked out.
inline DataType underflow_format(DataType input) { return is_fp8(input) ? input : DataType::Half; }

class Bound {
 public:
  // `problem` and `tensor` must outlive the bound. Without error terms, only the rounding of the output is allowed for.
  Bound(const Problem& problem, Port port, const ExpectedTensor& tensor, const Numerics& numerics);

  // The largest |actual - expected| that rounding explains, for each element of the row at `position`. Tolerance
  // (tolerance.hpp) cuts it further.
  // `weight_costs`, unless empty, is what rounding the weights costs each element.
  void of_row(int64_t position, std::span<double> bounds, std::span<const double> weight_costs = {}) const;
  double of_element(const Index4& index) const;

 private:
  struct Element;
  struct Row;

  void price_weights(const Problem& problem, const Numerics& numerics);
  Row row_at(int64_t position) const;
  double rounded_weights(const Element& element) const;
  double summation(const Element& element, const Row& row) const;
  double running_sum(const Element& element, const Row& row) const;
  double partial_sums(const Element& element, const Row& row) const;
  double statistic_error(const Element& element, const Row& row) const;
  double sum_error(const Element& element, const Row& row) const;
  double with_output(double size, double error) const;
  template <class ElementAt>
  void price_sums(ElementAt element_at, Row row, int64_t columns, double* __restrict bounds) const;

  const Problem& problem_;
  Port port_;
  const ExpectedTensor& tensor_;
  Numerics numerics_;
  OutputRounding output_;
  std::vector<float> zeros_;  // a row of each term that the output lacks
  double of_infinity_ = 0;    // the bound of an infinite value

  // Each is the largest relative error of one rounding, or zero if there is no such rounding.
  double accumulator_ = 0;
  double partial_ = 0;
  double running_ = 0;      // of a part of O, or of dK or dV after each query tile
  double exponential_ = 0;  // as an error of the score
  // Each is the largest absolute error of one rounding below the normal range.
  double accumulator_floor_ = 0;
  double partial_floor_ = 0;
  double running_floor_ = 0;

  // What rounding the weights costs per unit of an error term.
  double per_magnitude_ = 0;
  double per_spread_ = 0;
  double per_value_ = 0;
  double per_underflow_ = 0;
  bool independent_errors_ = false;  // whether the statistical terms apply
};

}  // namespace attest
