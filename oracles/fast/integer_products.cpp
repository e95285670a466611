#include "attest/oracles/fast/integer_products.hpp"

#include <cstring>

namespace attest::fast {
namespace {

constexpr int64_t kChunk = 64;  // keys whose intermediate products stay in cache

// The power of two that makes the integers largest, while each fits 16 bits and, by Cauchy and Schwarz, the dot
// product of two rows fits 32. Zero if there is none.
double scale_for(std::span<const double> row) {
  const Extremes extremes = vector_kernels().extremes(row);
  const double size = norm(row);
  if (!std::isnormal(size)) return 0;
  const double limit = std::min(46340 / size, 32767 / std::max(extremes.highest, -extremes.lowest));
  return std::ldexp(1, std::ilogb(limit));
}

// Rows from `first` on become columns from 0, in rows of `columns` from `first_column` on.
void transpose(const Matrix<double>& rows, int64_t first, Matrix<float>& columns, int64_t first_column) {
  for (int64_t row = first; row < std::min(first + columns.columns(), rows.rows()); ++row) {
    for (int64_t x = 0; x < rows.columns(); ++x)
      columns[first_column + x][row - first] = static_cast<float>(rows[row][x]);
  }
}

template <class T>
void prefetch(std::span<const T> values) {
  for (size_t at = 0; at < values.size(); at += kPanelWidth<T>) __builtin_prefetch(&values[at], 0, 2);
}

}  // namespace

bool IntegerProducts::SplitRows::split(const Matrix<double>& rows, double densest) {
  const int64_t columns = rows.columns();
  pairs_.reshape(rows.rows(), (columns + 1) / 2);
  units_.assign(rows.rows() + kGroup, 0);
  residuals_.clear();
  firsts_.assign(1, 0);
  std::vector<int16_t> integers(2 * pairs_.columns());
  std::vector<Residual> found(columns + 1);
  for (int64_t row = 0; row < rows.rows(); ++row) {
    const std::span<const double> values = rows[row];
    const double scale = scale_for(values);
    const double unit = units_[row] = scale > 0 ? 1 / scale : 0;
    std::ranges::fill(integers, 0);
    if (scale > 0) {
      for (int64_t x = 0; x < columns; ++x) integers[x] = static_cast<int16_t>(values[x] * scale);
    }
    std::memcpy(pairs_[row].data(), integers.data(), pairs_[row].size_bytes());
    size_t count = 0;
    for (int64_t x = 0; x < columns; ++x) {
      found[count] = {x, values[x] - integers[x] * unit};
      count += found[count].value != 0 ? 1 : 0;
    }
    residuals_.insert(residuals_.end(), found.begin(), found.begin() + count);
    firsts_.push_back(residuals_.size());
    if (static_cast<double>(residuals_.size()) > densest * static_cast<double>(rows.rows() * columns)) return false;
  }
  return true;
}

bool IntegerProducts::load(const Matrix<double>& keys) {
  if (!keys_.split(keys, 1.0 / 16)) return false;
  key_pairs_.reshape(keys_.pairs().columns(), keys.rows());
  for (int64_t key = 0; key < keys.rows(); ++key) key_pairs_.set_column(key, keys_.pairs()[key]);
  key_columns_.reshape((keys.rows() / kChunk + 2) * keys.columns(), kChunk);
  for (int64_t key = 0; key < keys.rows(); key += kChunk)
    transpose(keys, key, key_columns_, key / kChunk * keys.columns());
  return true;
}

void IntegerProducts::multiply(const Matrix<double>& left, double factor, KeyRange keys, Matrix<double>& result) {
  left_.split(left, 1);
  whole_left_columns_.reshape(left.columns(), left.rows());
  transpose(left, 0, whole_left_columns_, 0);
  for (int64_t row = 0; row < left.rows(); ++row) {
    for (const Residual& residual : left_.residuals_of(row))
      whole_left_columns_[residual.index][row] -= static_cast<float>(residual.value);
  }
  whole_products_.reshape(left.rows(), kChunk);
  key_residual_products_.reshape(kChunk, left.rows());
  for (int64_t key = keys.begin; key < keys.end;) {
    const int64_t end = std::min(keys.end, (key / kChunk + 1) * kChunk);
    multiply_chunk(factor, key, end - key, key - keys.begin, result);
    key = end;
  }
}

void IntegerProducts::multiply_chunk(double factor, int64_t first_key, int64_t keys, int64_t first_column,
                                     Matrix<double>& result) {
  const VectorKernels& kernels = vector_kernels();
  const Matrix<int32_t>& left = left_.pairs();
  kernels.multiply_pairs({.rows = left.rows(),
                          .columns = whole_panels<int32_t>(keys),
                          .depth = left.columns(),
                          .left = left[0].data(),
                          .left_row_stride = left.stride(),
                          .left_depth_stride = 1,
                          .right = key_pairs_.at(0, first_key),
                          .panel_stride = key_pairs_.stride(),
                          .result = whole_products_[0].data(),
                          .result_stride = whole_products_.stride(),
                          .accumulate = false});
  for (int64_t key = 0; key < keys; ++key) {
    kernels.sum_rows({keys_.residuals_of(first_key + key), whole_left_columns_[0].data(), whole_left_columns_.stride()},
                     key_residual_products_[key]);
  }
  const int64_t depth = whole_left_columns_.rows();
  const int64_t chunk = first_key / kChunk * depth;
  for (int64_t row = 0; row < left.rows(); ++row) {
    // The hardware foresees neither the next chunk's columns, which are read at random, nor the next rows' results.
    for (int64_t x = row; x < depth; x += left.rows()) prefetch<float>(key_columns_[chunk + depth + x]);
    if (row + 2 < left.rows()) prefetch<double>(result[row + 2].subspan(first_column, keys));
    kernels.join_products(
        {.whole = whole_products_[row].data(),
         .unit = left_.units()[row],
         .key_units = &keys_.units()[first_key],
         .own_residuals = {left_.residuals_of(row), &key_columns_[chunk][first_key % kChunk], key_columns_.stride()},
         .key_residuals = &key_residual_products_[0][row],
         .key_residual_stride = key_residual_products_.stride(),
         .factor = factor},
        result[row].subspan(first_column, keys));
  }
}

}  // namespace attest::fast
