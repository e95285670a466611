#include "attest/oracles/fast/gradient_terms.hpp"

namespace attest::fast {

void GradientTerms::reset(int64_t rows, int64_t columns) {
  columns_ = columns;
  elements_.assign(rows * columns, {});
  rows_.assign(rows, {});
}

void GradientTerms::add_product(int64_t row, const ProductRow& product, const WeightSummary& weights) {
  rows_[row].add(weights);
  const std::span<const float> magnitudes = product.sums.magnitudes[product.row];
  const std::span<const float> squares = product.sums.squares[product.row];
  for (int64_t x = 0; x < columns_; ++x) {
    const double largest = std::abs(product.factor) * product.operand.largest()[x];
    const double unit = product.unit * largest;
    Element& element = at(row, x);
    element.magnitude += magnitudes[x] * unit;
    element.squares += squares[x] * unit * unit;
    element.underflow += std::min(weights.subnormal_loss * largest, magnitudes[x] * unit);
    element.cancellation += weights.cancellation * largest;
  }
}

void GradientTerms::add_element(int64_t row, int64_t column, double value, const WeightSummary& weight) {
  rows_[row].add(weight);
  Element& element = at(row, column);
  element.magnitude += std::abs(value);
  element.underflow += weight.subnormal_loss;
  element.cancellation += weight.cancellation;
}

void GradientTerms::store(ErrorTerms& terms, int64_t first_position) const {
  for (int64_t row = 0; row < std::ssize(rows_); ++row) {
    store_row_terms(terms, first_position + row, rows_[row].count, rows_[row].error);
  }
  for (int64_t index = 0; index < std::ssize(elements_); ++index) {
    const Element& element = elements_[index];
    const int64_t at = first_position * columns_ + index;
    terms.magnitude[at] = round_up(element.magnitude);
    terms.underflow[at] = round_up(element.underflow);
    if (!terms.cancellation.empty()) terms.cancellation[at] = round_up(element.cancellation);
    if (!terms.spread.empty()) terms.spread[at] = round_up(std::sqrt(element.squares));
    if (!terms.partials.empty()) terms.partials[at] = round_up(element.partials);
  }
}

}  // namespace attest::fast
