#include "attest/oracles/fast/weighted_sum.hpp"

#include "attest/oracles/fast/vectorised.hpp"

namespace attest::fast {
namespace {

void multiply(const Product<double>& product) { vector_kernels().multiply_doubles(product); }
void multiply(const Product<float>& product) { vector_kernels().multiply_floats(product); }

template <class T>
void add_plane(const Matrix<T>& weights, const Overlap& overlap, const Panels<T>& operand, Matrix<T>& sums,
               T* movement = nullptr) {
  multiply(Product<T>{.rows = weights.rows(),
                      .columns = operand.columns(),
                      .depth = overlap.depth,
                      .left = weights[0].data() + overlap.first_weight_column,
                      .left_row_stride = weights.stride(),
                      .left_depth_stride = 1,
                      .right = operand.at(overlap.first_operand_row, 0),
                      .panel_stride = operand.stride(),
                      .result = sums[0].data(),
                      .result_stride = sums.stride(),
                      .accumulate = true,
                      .movement = movement});
}

template <class T>
void add_transposed_plane(const Matrix<T>& weights, const Panels<T>& operand, int64_t first_row, Matrix<T>& sums,
                          int64_t first_sum) {
  multiply(Product<T>{.rows = weights.columns(),
                      .columns = operand.columns(),
                      .depth = weights.rows(),
                      .left = weights[0].data(),
                      .left_row_stride = 1,
                      .left_depth_stride = weights.stride(),
                      .right = operand.at(first_row, 0),
                      .panel_stride = operand.stride(),
                      .result = sums[first_sum].data(),
                      .result_stride = sums.stride(),
                      .accumulate = true});
}

}  // namespace

void Planes::reset(int64_t rows, int64_t columns, Terms terms) {
  values.reset(rows, columns);
  if (terms == Terms::All) magnitudes.reset(rows, columns);
  if (terms != Terms::None) squares.reset(rows, columns);
}

void Planes::shape_terms(Terms terms) {
  if (terms == Terms::All) magnitudes.reshape(values.rows(), values.columns());
  if (terms != Terms::None) squares.reshape(values.rows(), values.columns());
}

void Operand::load(const Matrix<double>& rows, Terms terms) {
  terms_ = terms;
  values_.reshape(rows.rows(), rows.columns());
  for (int64_t row = 0; row < rows.rows(); ++row) values_.set_row(row, rows[row]);
  if (terms != Terms::None) vectorised([&] { load_terms(rows); });
}

[[gnu::always_inline]] inline void Operand::load_terms(const Matrix<double>& rows) {
  const int64_t columns = rows.columns();
  largest_.assign(columns, 0);
  totals_.assign(columns, 0);
  for (int64_t row = 0; row < rows.rows(); ++row) {
    for (int64_t x = 0; x < columns; ++x) raise_to(largest_[x], std::abs(rows[row][x]));
  }
  std::vector<double> inverses(columns);
  for (int64_t x = 0; x < columns; ++x) inverses[x] = largest_[x] > 0 ? 1 / largest_[x] : 0;

  if (terms_ == Terms::All) magnitudes_.reshape(rows.rows(), columns);
  squares_.reshape(rows.rows(), columns);
  std::vector<float> magnitudes(columns);
  std::vector<float> squares(columns);
  for (int64_t row = 0; row < rows.rows(); ++row) {
    for (int64_t x = 0; x < columns; ++x) {
      magnitudes[x] = floored_magnitude(rows[row][x] * inverses[x]);
      squares[x] = floored_square(magnitudes[x]);
      totals_[x] += magnitudes[x];
    }
    if (terms_ == Terms::All) magnitudes_.set_row(row, magnitudes);
    squares_.set_row(row, squares);
  }
}

void Operand::add_product(const Planes& weights, const Overlap& overlap, Planes& sums, Matrix<double>* movement) const {
  if (movement == nullptr) {
    add_plane(weights.values, overlap, values_, sums.values);
  } else {
    const auto [column, row, depth] = overlap;
    const int64_t lead = std::min(depth, kMovementDepth - row % kMovementDepth);
    for (const Overlap part : {Overlap{column, row, lead}, {column + lead, row + lead, depth - lead}}) {
      add_plane(weights.values, part, values_, sums.values, (*movement)[0].data());
    }
  }
  if (terms_ == Terms::All) add_plane(weights.magnitudes, overlap, magnitudes_, sums.magnitudes);
  if (terms_ != Terms::None) add_plane(weights.squares, overlap, squares_, sums.squares);
}

void Operand::add_transposed_product(const Planes& weights, int64_t first_row, Planes& sums, int64_t first_sum) const {
  add_transposed_plane(weights.values, values_, first_row, sums.values, first_sum);
  if (terms_ == Terms::All)
    add_transposed_plane(weights.magnitudes, magnitudes_, first_row, sums.magnitudes, first_sum);
  if (terms_ != Terms::None) add_transposed_plane(weights.squares, squares_, first_row, sums.squares, first_sum);
}

}  // namespace attest::fast
