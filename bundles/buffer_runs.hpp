// Moves a sparse buffer to and from plain bytes without making it dense.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "attest/reference/sparse_buffer.hpp"

namespace attest {

// Writes to a part of the buffer that is still poison, and leaves untouched the pages that would hold only poison.
void write_sparsely(SparseBuffer& buffer, uint64_t offset, std::span<const std::byte> bytes);

// The pages that hold anything but poison, ascending. Equal buffers give equal lists.
std::vector<uint64_t> filled_pages(const SparseBuffer& buffer);

// Of a touched page; the last may be short.
std::span<const std::byte> page_bytes(const SparseBuffer& buffer, uint64_t page);

}  // namespace attest
