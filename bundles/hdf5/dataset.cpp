#include "attest/bundles/hdf5/dataset.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "attest/reference/sparse_buffer.hpp"
#include "attest/reference/support/arithmetic.hpp"
#include "attest/reference/support/error.hpp"

namespace attest::hdf5 {

uint64_t Shape::bytes() const {
  uint64_t total = element_bytes();
  for (const int64_t extent : dims) {
    if (__builtin_mul_overflow(total, extent, &total) || total > SparseBuffer::kMaxSize) {
      throw Unsupported(fmt::format("a dataset of {} is above the limit of 1 TiB", describe(*this)));
    }
  }
  return total;
}

Shape read_shape(const JsonField& field) { return {field.at("type").string(), field.at("dims").integers()}; }

Json shape_to_json(const Shape& shape) { return {{"type", shape.type}, {"dims", shape.dims}}; }

std::string describe(const Shape& shape) { return fmt::format("{}[{}]", shape.type, fmt::join(shape.dims, ",")); }

ChunkGrid::ChunkGrid(Shape shape)
    : shape_(std::move(shape)), step_bytes_(shape_.element_bytes()), full_extent_(shape_.dims.size(), 1) {
  if (shape_.bytes() == 0) return;
  for (axis_ = shape_.dims.size() - 1; axis_ > 0 && step_bytes_ * shape_.dims[axis_] <= kMaxChunkBytes; --axis_) {
    full_extent_[axis_] = shape_.dims[axis_];
    step_bytes_ *= shape_.dims[axis_];
  }
  full_extent_[axis_] = std::min<uint64_t>(shape_.dims[axis_], kMaxChunkBytes / step_bytes_);
  per_axis_ = divide_up(shape_.dims[axis_], static_cast<int64_t>(full_extent_[axis_]));
  count_ = shape_.bytes() / step_bytes_ / shape_.dims[axis_] * per_axis_;
}

ChunkGrid::Chunk ChunkGrid::chunk(uint64_t index) const {
  uint64_t outer = index / per_axis_;
  const uint64_t first = index % per_axis_ * full_extent_[axis_];
  const uint64_t steps = std::min<uint64_t>(full_extent_[axis_], shape_.dims[axis_] - first);
  Chunk chunk{(outer * shape_.dims[axis_] + first) * step_bytes_, steps * step_bytes_,
              std::vector<uint64_t>(shape_.dims.size()), full_extent_};
  chunk.start[axis_] = first;
  chunk.extent[axis_] = steps;
  for (size_t axis = axis_; axis-- > 0; outer /= shape_.dims[axis]) chunk.start[axis] = outer % shape_.dims[axis];
  return chunk;
}

uint64_t ChunkGrid::index_at(uint64_t offset) const {
  const uint64_t step = offset / step_bytes_;
  return step / shape_.dims[axis_] * per_axis_ + step % shape_.dims[axis_] / full_extent_[axis_];
}

}  // namespace attest::hdf5
