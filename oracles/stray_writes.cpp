#include "attest/oracles/stray_writes.hpp"

#include <algorithm>
#include <cstring>

#include "attest/oracles/oracle.hpp"
#include "attest/reference/tensor_data.hpp"

namespace attest {
namespace {

constexpr uint64_t kPageSize = SparseBuffer::kPageSize;

// Elements at distinct addresses that are as many as the span leave no room for a stray write.
bool fills_its_span(const Layout& layout) {
  const auto distinct = [&](size_t axis, int64_t extent) {
    return layout.strides[axis] == 0 ? std::min<int64_t>(extent, 1) : extent;
  };
  int64_t rows = distinct(0, layout.shape[0]) * distinct(2, layout.shape[2]);
  if (layout.storage == Storage::Ragged) {
    rows = 0;
    for (int64_t batch = 0; batch < layout.shape[0]; ++batch) rows += layout.stored_rows(batch);
  }
  return rows * distinct(1, layout.shape[1]) * distinct(3, layout.shape[3]) == layout.span;
}

// A copy of the buffer with poison back in the given rows.
SparseBuffer without_rows(const Layout& layout, const std::vector<RowRange>& ranges, SparseBuffer buffer) {
  const uint64_t size = size_of(layout.type);
  const int64_t run = layout.strides[3] == 1 ? layout.shape[3] : 1;
  std::vector<std::byte> poison(run * size);
  SparseBuffer(poison.size(), buffer.poison()).read(0, poison);
  for (const RowRange& range : ranges) {
    for (int64_t row = range.begin; row < range.end; ++row) {
      for (int64_t x = 0; x < layout.shape[3]; x += run) {
        buffer.write(layout.offset({range.batch, range.head, row, x}) * size, poison);
      }
    }
  }
  return buffer;
}

}  // namespace

StrayWrites find_stray_writes(const Problem& problem, Port port, const Sample& sample, const SparseBuffer& buffer) {
  const Layout& layout = problem.layout(port);
  if (fills_its_span(layout)) return {};
  const SparseBuffer rest = without_rows(layout, judged_rows(problem, port, sample), buffer);
  std::array<uint64_t, kPageSize / sizeof(uint64_t)> untouched;
  untouched.fill(buffer.poison());

  StrayWrites strays;
  const uint64_t size = size_of(layout.type);
  for (const uint64_t page : rest.touched_pages()) {
    const std::byte* bytes = rest.find_page(page);
    const uint64_t used = std::min(kPageSize, rest.size() - page * kPageSize);
    if (std::memcmp(bytes, untouched.data(), used) == 0) continue;
    for (uint64_t at = 0; at + size <= used; at += size) {
      if (std::memcmp(bytes + at, untouched.data(), size) == 0) continue;
      const auto offset = static_cast<int64_t>((page * kPageSize + at) / size);
      // Rows outside a sample may be written too.
      if (!sample.empty() && layout.element_at(offset)) continue;
      if (strays.count++ == 0) strays.first = offset;
    }
  }
  return strays;
}

}  // namespace attest
