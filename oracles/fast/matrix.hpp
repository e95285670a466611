// The two shapes in which the fast oracle keeps numbers: by rows, and in panels for the right side of a product.
#pragma once

#include <cstdlib>
#include <memory>
#include <span>
#include <vector>

#include "attest/oracles/fast/vector_kernels.hpp"
#include "attest/oracles/huge_pages.hpp"

namespace attest::fast {

// Starts on a cache line, and only ever grows.
template <class T>
class Storage {
 public:
  // Leaves the contents arbitrary.
  void make_room(size_t count) {
    if (count * sizeof(T) <= bytes_) return;
    const size_t wanted = std::max(count * sizeof(T), bytes_ + bytes_ / 2);
    const size_t alignment = wanted >= kHugePageBytes / 4 ? kHugePageBytes : 64;
    const size_t bytes = (wanted + alignment - 1) / alignment * alignment;
    bytes_ = 0;
    data_.reset();
    data_.reset(static_cast<T*>(std::aligned_alloc(alignment, bytes)));
    if (!data_) throw std::bad_alloc();
    bytes_ = wanted;
    prefer_huge_pages(data(), bytes);
    // Padding takes part in the arithmetic, where leftovers could be slow subnormals.
    std::fill_n(data(), std::min(bytes, wanted + kSlackBytes) / sizeof(T), T{0});
  }

  T* data() const { return data_.get(); }

 private:
  static constexpr size_t kSlackBytes = 4096;

  struct Free {
    void operator()(T* data) const { std::free(data); }
  };

  std::unique_ptr<T, Free> data_;
  size_t bytes_ = 0;
};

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
    storage_.make_room(rows * stride_);
  }
  void reset(int64_t rows, int64_t columns) {
    reshape(rows, columns);
    std::fill_n(storage_.data(), rows * stride_, T{0});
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
  Storage<T> storage_;
};

// Returns `count` entries of a row from `first` on, and sets the others.
template <class T>
std::span<T> keep_only(std::span<T> row, int64_t first, int64_t count, T others = 0) {
  std::ranges::fill(row.first(first), others);
  std::ranges::fill(row.subspan(first + count), others);
  return row.subspan(first, count);
}

template <class T>
class Panels {
 public:
  // Leaves the contents arbitrary.
  void reshape(int64_t depth, int64_t columns) {
    columns_ = whole_panels<T>(columns);
    stride_ = (depth | 1) * kWidth;
    storage_.make_room(columns_ / kWidth * stride_);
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
  Storage<T> storage_;
};

}  // namespace attest::fast
