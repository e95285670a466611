// What attest and its HDF5 worker both know about a dataset.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "attest/reference/support/json.hpp"

namespace attest::hdf5 {

struct Shape {
  std::string type;  // as NumPy spells it, little-endian: "u1", "i4", "f8"
  std::vector<int64_t> dims;

  uint64_t element_bytes() const { return type.at(1) - '0'; }
  uint64_t bytes() const;  // throws Unsupported above 1 TiB
  bool operator==(const Shape&) const = default;
};

Shape read_shape(const JsonField& field);
Json shape_to_json(const Shape& shape);
std::string describe(const Shape& shape);  // "f8[2,4,64,128]"

// Cuts a dataset into chunks that are each one run of its bytes in C order, so that it can travel as plain bytes
// and its untouched parts cost nothing.
class ChunkGrid {
 public:
  static constexpr uint64_t kMaxChunkBytes = uint64_t{256} << 10;

  struct Chunk {
    uint64_t offset;  // in bytes
    uint64_t bytes;
    std::vector<uint64_t> start;  // in elements, per axis
    std::vector<uint64_t> extent;
  };

  explicit ChunkGrid(Shape shape);

  uint64_t count() const { return count_; }
  Chunk chunk(uint64_t index) const;
  uint64_t index_at(uint64_t offset) const;

  // Of a chunk that is not cut short at an edge.
  const std::vector<uint64_t>& full_extent() const { return full_extent_; }
  uint64_t full_bytes() const { return full_extent_[axis_] * step_bytes_; }

 private:
  Shape shape_;
  size_t axis_ = 0;        // the one that is cut; those after it are whole
  uint64_t step_bytes_;    // of one step along it
  uint64_t per_axis_ = 0;  // chunks along it
  uint64_t count_ = 0;
  std::vector<uint64_t> full_extent_;
};

}  // namespace attest::hdf5
