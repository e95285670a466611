// Moves bytes between a program's device memory and the buffers on which the executor works.
#pragma once

#include <deque>
#include <span>

#include "attest/kernels/device.hpp"
#include "attest/kernels/rocm/memory_file.hpp"

namespace attest::rocm {

// The pages of the block that the program has touched.
SparseBuffer load_block(MemoryFile memory, const Block& block);

// The touched pages of `bytes` that differ from those of `before`.
void store_block(MemoryFile memory, uint64_t address, const SparseBuffer& bytes, const SparseBuffer* before = nullptr);

// A program's buffers for the length of one launch.
class Mirror {
 public:
  explicit Mirror(MemoryFile memory) : memory_(memory) {}

  // `binding` has its address. If it is writable, its bytes are taken from the program, and only their size and poison
  // from the binding.
  void add(Binding binding);
  void add(const Block& block, BufferId id);

  std::span<const Binding> bindings() const { return bindings_; }
  void store() const;

 private:
  void add_writable(Binding binding, const Block& block);

  MemoryFile memory_;
  std::vector<Binding> bindings_;
  std::deque<std::pair<SparseBuffer, SparseBuffer>> writable_;  // now and before
};

}  // namespace attest::rocm
