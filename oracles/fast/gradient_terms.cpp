#include "attest/oracles/fast/gradient_terms.hpp"

#include "attest/oracles/fast/vectorised.hpp"

namespace attest::fast {
namespace {

template <class Finish>
void store_array(const Matrix<double>& sums, Finish finish, std::vector<float>& array, int64_t first_position) {
  if (array.empty()) return;
  vectorised([&] {
    for (int64_t row = 0; row < sums.rows(); ++row) {
      std::ranges::transform(sums[row], &array[(first_position + row) * sums.columns()],
                             [&](double sum) { return round_up(finish(sum)); });
    }
  });
}

}  // namespace

void GradientTerms::reset(int64_t rows, int64_t columns) {
  for (Matrix<double>* sums : {&magnitudes_, &squares_, &underflows_, &cancellations_, &partials_}) {
    sums->reset(rows, columns);
  }
  rows_.assign(rows, {});
}

void GradientTerms::add_product(int64_t row, const ProductRow& product, const WeightSummary& weights,
                                std::span<const double> partials) {
  rows_[row].add(weights);
  vectorised([=, this] {
    const std::span<const float> magnitudes = product.sums.magnitudes[product.row];
    const std::span<const float> squares = product.sums.squares[product.row];
#pragma omp simd
    for (size_t x = 0; x < partials.size(); ++x) {
      const double largest = std::abs(product.factor) * product.operand.largest()[x];
      const double unit = product.unit * largest;
      magnitudes_[row][x] += magnitudes[x] * unit;
      squares_[row][x] += squares[x] * unit * unit;
      underflows_[row][x] += std::min(weights.subnormal_loss * largest, magnitudes[x] * unit);
      cancellations_[row][x] += weights.cancellation * largest;
      partials_[row][x] += std::abs(product.factor * partials[x]);
    }
  });
}

void GradientTerms::add_element(int64_t row, int64_t column, double value, const WeightSummary& weight) {
  rows_[row].add(weight);
  magnitudes_[row][column] += std::abs(value);
  underflows_[row][column] += weight.subnormal_loss;
  cancellations_[row][column] += weight.cancellation;
}

void GradientTerms::store(ErrorTerms& terms, int64_t first_position) const {
  for (int64_t row = 0; row < std::ssize(rows_); ++row) {
    store_row_terms(terms, first_position + row, rows_[row].count, rows_[row].error);
  }
  const auto root = [](double sum) { return std::sqrt(sum); };
  store_array(magnitudes_, std::identity(), terms.magnitude, first_position);
  store_array(squares_, root, terms.spread, first_position);
  store_array(underflows_, std::identity(), terms.underflow, first_position);
  store_array(cancellations_, std::identity(), terms.cancellation, first_position);
  store_array(partials_, std::identity(), terms.partials, first_position);
}

}  // namespace attest::fast
