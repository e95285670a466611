#include "attest/oracles/fast/integer_products.hpp"

#include <bit>
#include <cstring>

#include "attest/oracles/fast/vectorised.hpp"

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

// Those that are not zero, which are few.
void add_residuals(std::span<const double> rests, std::vector<Residual>& residuals) {
  for (size_t first = 0; first < rests.size(); first += 64) {
    uint64_t present = 0;
    vectorised([part = rests.subspan(first, std::min<size_t>(64, rests.size() - first)), &present] {
      uint64_t bits = 0;
      for (size_t x = 0; x < part.size(); ++x) bits |= uint64_t{part[x] != 0} << x;
      present = bits;
    });
    for (; present != 0; present &= present - 1) {
      const size_t x = first + std::countr_zero(present);
      residuals.push_back({static_cast<int64_t>(x), rests[x]});
    }
  }
}

template <class T>
void prefetch_chunk(const T* first) {
  for (int64_t at = 0; at < kChunk; at += kPanelWidth<T>) __builtin_prefetch(first + at, 0, 2);
}

}  // namespace

bool IntegerProducts::SplitRows::split(const Matrix<double>& rows, double densest) {
  const int64_t columns = rows.columns();
  pairs_.reshape(rows.rows(), (columns + 1) / 2);
  units_.assign(rows.rows() + kGroup, 0);
  residuals_.clear();
  firsts_.assign(1, 0);
  std::vector<int16_t> integers(2 * pairs_.columns());
  std::vector<double> rests(columns);
  for (int64_t row = 0; row < rows.rows(); ++row) {
    const std::span<const double> values = rows[row];
    const double scale = scale_for(values);
    const double unit = units_[row] = scale > 0 ? 1 / scale : 0;
    vectorised([=, whole = integers.data(), rest = rests.data()] {
      for (int64_t x = 0; x < columns; ++x) {
        whole[x] = static_cast<int16_t>(scale > 0 ? values[x] * scale : 0);
        rest[x] = values[x] - whole[x] * unit;
      }
    });
    std::memcpy(pairs_[row].data(), integers.data(), pairs_[row].size_bytes());
    add_residuals(rests, residuals_);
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
  key_residual_products_.make_room(kChunk * kKeyResidualStride);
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
                     {key_residual_products_.data() + key * kKeyResidualStride, static_cast<size_t>(left.rows())});
  }
  const int64_t depth = whole_left_columns_.rows();
  const int64_t chunk = first_key / kChunk * depth;
  for (int64_t row = 0; row < left.rows(); ++row) {
    // The hardware foresees neither the next chunk's columns, which are read at random, nor the next rows' results.
    for (int64_t x = row; x < depth; x += left.rows()) prefetch_chunk(key_columns_[chunk + depth + x].data());
    if (row + 2 < left.rows()) prefetch_chunk(&result[row + 2][first_column]);
    kernels.join_products(
        {.whole = whole_products_[row].data(),
         .unit = left_.units()[row],
         .key_units = &keys_.units()[first_key],
         .own_residuals = {left_.residuals_of(row), &key_columns_[chunk][first_key % kChunk], key_columns_.stride()},
         .key_residuals = key_residual_products_.data() + row,
         .factor = factor},
        result[row].subspan(first_column, keys));
  }
}

}  // namespace attest::fast
