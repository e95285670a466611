// The argument blocks of AITER's kernels, in which every argument has a slot of 16 bytes.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>

#include "attest/kernels/argument_block.hpp"
#include "attest/reference/problem.hpp"

namespace attest::aiter {

inline int64_t tiles(int64_t length, int64_t tile) { return (length + tile - 1) / tile; }

inline Dim3 dim3(int64_t x, int64_t y, int64_t z) {
  return {static_cast<uint32_t>(x), static_cast<uint32_t>(y), static_cast<uint32_t>(z)};
}

// A tensor as a launcher passes it. Strides are in bytes; all is null and 0 for a port that the problem lacks.
struct Operand {
  std::optional<BufferId> buffer;
  uint64_t batch = 0;
  uint64_t head = 0;
  uint64_t row = 0;
};

// Takes the strides as the graph writes them, because AITER passes on those of extent-1 axes too.
inline Operand operand(const Problem& problem, Port port) {
  if (!problem.has(port)) return {};
  const Tensor& tensor = problem.tensor(port);
  const auto bytes = [&](int axis) { return static_cast<uint64_t>(tensor.strides[axis]) * size_of(tensor.type); };
  return {BufferId::tensor(problem.layout(port).uid), tensor.ragged_offset ? 0 : bytes(0), bytes(1), bytes(2)};
}

class Slots {
 public:
  explicit Slots(Launch& launch) : block_(launch) {}

  void pointers(std::initializer_list<std::optional<BufferId>> buffers) {
    for (const std::optional<BufferId>& buffer : buffers) {
      const size_t position = next();
      if (buffer) block_.point(position, *buffer);
    }
  }

  // Keeps the low 32 bits of each, as the launchers do.
  template <class... Integers>
  void integers(Integers... values) {
    (block_.set(next(), static_cast<uint32_t>(values)), ...);
  }

  void real(float value) { block_.set(next(), value); }

 private:
  using Slot = std::array<std::byte, 16>;

  size_t next() {
    block_.set(count_ * sizeof(Slot), Slot{});
    return count_++ * sizeof(Slot);
  }

  ArgumentBlock block_;
  size_t count_ = 0;
};

}  // namespace attest::aiter
