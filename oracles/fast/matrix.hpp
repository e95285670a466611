// The two shapes in which the fast oracle keeps numbers: by rows, and in panels for the right side of a product.
#pragma once

#include <boost/align/aligned_allocator.hpp>
#include <span>
#include <vector>

#include "attest/oracles/fast/vector_kernels.hpp"

namespace attest::fast {

template <class T>
using AlignedVector = std::vector<T, boost::alignment::aligned_allocator<T, 64>>;

template <class T>
constexpr int64_t whole_panels(int64_t columns) {
  return (columns + kPanelWidth<T> - 1) / kPanelWidth<T> * kPanelWidth<T>;
}

// Rows have room for whole groups, and lie an odd number of cache lines apart, so that a column spreads over the
// cache's sets.
template <class T>
class Matrix {
 public:
  // Leaves the contents arbitrary.
  void reshape(int64_t rows, int64_t columns) {
    rows_ = rows;
    columns_ = columns;
    stride_ = static_cast<int64_t>((columns + kGroup - 1) / kGroup * kGroup) | kPanelWidth<T>;
    if (std::ssize(storage_) < rows * stride_) storage_.resize(rows * stride_);
  }
  void reset(int64_t rows, int64_t columns) {
    reshape(rows, columns);
    std::fill_n(storage_.begin(), rows * stride_, T{0});
  }

  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }
  int64_t stride() const { return stride_; }
  std::span<T> operator[](int64_t row) { return {storage_.data() + row * stride_, static_cast<size_t>(columns_)}; }
  std::span<const T> operator[](int64_t row) const {
    return {storage_.data() + row * stride_, static_cast<size_t>(columns_)};
  }

 private:
  int64_t rows_ = 0;
  int64_t columns_ = 0;
  int64_t stride_ = 0;
  AlignedVector<T> storage_;
};

template <class T>
class Panels {
 public:
  // Leaves the contents arbitrary.
  void reshape(int64_t depth, int64_t columns) {
    columns_ = whole_panels<T>(columns);
    stride_ = (depth | 1) * kWidth;
    const int64_t size = columns_ / kWidth * stride_;
    if (std::ssize(storage_) < size) storage_.resize(size);
  }
  void set_row(int64_t depth, std::span<const T> values) {
    T* line = storage_.data() + depth * kWidth;
    size_t at = 0;
    for (; at + kWidth <= values.size(); at += kWidth, line += stride_) {
      for (int64_t lane = 0; lane < kWidth; ++lane) line[lane] = values[at + lane];
    }
    std::copy(values.begin() + at, values.end(), line);
  }
  void set_column(int64_t column, std::span<const T> values) {
    T* lane = storage_.data() + column / kWidth * stride_ + column % kWidth;
    for (size_t depth = 0; depth < values.size(); ++depth) lane[depth * kWidth] = values[depth];
  }

  int64_t columns() const { return columns_; }
  int64_t stride() const { return stride_; }
  const T* at(int64_t depth, int64_t column) const {
    return storage_.data() + column / kWidth * stride_ + depth * kWidth + column % kWidth;
  }

 private:
  static constexpr int64_t kWidth = kPanelWidth<T>;

  int64_t columns_ = 0;
  int64_t stride_ = 0;
  AlignedVector<T> storage_;
};

}  // namespace attest::fast
