// Addressing: where a logical element of a dense, ragged or paged tensor lies (rules 16-25).
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "attest/reference/cases/recipe.hpp"
#include "attest/reference/graph.hpp"

namespace attest {

enum class Storage { Dense, Ragged, Paged };

// A block that is longer than any axis.
inline constexpr int64_t kWholeAxis = int64_t{1} << 40;

struct Layout {
  Uid uid = 0;  // of the buffer, which for a view is its owner's
  DataType type = DataType::Float;
  Storage storage = Storage::Dense;
  // Logical extents. Lower ranks get leading 1s; a paged container is [B, H, Skv, D].
  Index4 shape{};
  // In elements. Zero on a dense axis of extent 1, so that any index broadcasts along it; the graph's own strides
  // are in the Tensor. For a paged container, strides[0] steps from page to page.
  Index4 strides{};
  int64_t span = 0;   // the buffer's size in elements
  int64_t start = 0;  // of a view, in its buffer
  // Of a descale: how many of its operand's elements share one of its own, along each axis.
  Index4 block{1, 1, 1, 1};
  bool has_free_pad_rows = false;

  std::vector<int64_t> lengths;             // rows that hold data, per batch; empty if all do
  std::vector<int64_t> origins;             // ragged: each batch's first element
  int64_t page_size = 0;                    // paged: rows per page
  std::vector<std::vector<int64_t>> pages;  // paged: the pages that each batch uses, in order

  // Rows that hold data. The rest are pad rows if dense, and belong to nobody otherwise.
  int64_t live_rows(int64_t batch) const { return lengths.empty() ? shape[2] : lengths[batch]; }
  // Rows that have an address. For an output, those that must be written (rule 31).
  int64_t stored_rows(int64_t batch) const { return storage == Storage::Dense ? shape[2] : live_rows(batch); }

  // The element offset of column 0; column x lies x * strides[3] further.
  int64_t row_offset(int64_t batch, int64_t head, int64_t row) const {
    const int64_t in_head = start + head * strides[1];
    switch (storage) {
      case Storage::Ragged:
        return origins[batch] + in_head + row * strides[2];
      case Storage::Paged:
        return pages[batch][row / page_size] * strides[0] + in_head + (row % page_size) * strides[2];
      case Storage::Dense:
        break;
    }
    return batch * strides[0] + in_head + row * strides[2];
  }
  int64_t offset(const Index4& at) const { return row_offset(at[0], at[1], at[2]) + at[3] * strides[3]; }
  // The index of the descale for an element of its operand.
  Index4 block_of(const Index4& at) const { return {at[0], at[1] / block[1], at[2] / block[2], at[3] / block[3]}; }
  uint64_t bytes() const { return static_cast<uint64_t>(span) * size_of(type); }

  // The stored element at an element offset, if any. Slow: for messages.
  std::optional<Index4> element_at(int64_t offset) const;
};

}  // namespace attest
