#include "attest/reference/layout.hpp"

#include <algorithm>

namespace attest {
namespace {

// Splits an offset into head, row and column, the largest stride first.
std::optional<Index4> split(int64_t offset, const Index4& extents, const Index4& strides) {
  std::array<size_t, 4> axes{0, 1, 2, 3};
  std::sort(axes.begin(), axes.end(), [&](size_t a, size_t b) { return strides[a] > strides[b]; });
  Index4 index{};
  for (const size_t axis : axes) {
    if (extents[axis] == 0 || offset < 0) return std::nullopt;
    if (strides[axis] == 0) continue;
    index[axis] = std::min(offset / strides[axis], extents[axis] - 1);
    offset -= index[axis] * strides[axis];
  }
  return offset == 0 ? std::optional(index) : std::nullopt;
}

}  // namespace

std::optional<Index4> Layout::element_at(int64_t offset) const {
  if (storage == Storage::Dense) return split(offset - start, shape, strides);
  const int64_t block_rows = storage == Storage::Paged ? page_size : shape[2];
  for (int64_t batch = 0; batch < shape[0]; ++batch) {
    for (int64_t first = 0; first < live_rows(batch); first += block_rows) {
      const Index4 extents{1, shape[1], std::min(block_rows, live_rows(batch) - first), shape[3]};
      if (const auto index = split(offset - row_offset(batch, 0, first), extents, strides)) {
        return Index4{batch, (*index)[1], first + (*index)[2], (*index)[3]};
      }
    }
  }
  return std::nullopt;
}

}  // namespace attest
