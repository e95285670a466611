#include "attest/bundles/buffer_runs.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

namespace attest {
namespace {

constexpr uint64_t kPageSize = SparseBuffer::kPageSize;

bool is_poison(std::span<const std::byte> page, uint64_t poison) {
  const size_t head = std::min(page.size(), sizeof poison);
  return std::memcmp(page.data(), &poison, head) == 0 &&
         std::memcmp(page.data(), page.data() + head, page.size() - head) == 0;
}

}  // namespace

void write_sparsely(SparseBuffer& buffer, uint64_t offset, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const auto part = bytes.first(std::min<size_t>(kPageSize - offset % kPageSize, bytes.size()));
    if (!is_poison(part, std::rotr(buffer.poison(), static_cast<int>(offset % 8 * 8)))) buffer.write(offset, part);
    offset += part.size();
    bytes = bytes.subspan(part.size());
  }
}

std::vector<uint64_t> filled_pages(const SparseBuffer& buffer) {
  std::vector<uint64_t> pages = buffer.touched_pages();
  std::erase_if(pages, [&](uint64_t page) { return is_poison(page_bytes(buffer, page), buffer.poison()); });
  return pages;
}

std::span<const std::byte> page_bytes(const SparseBuffer& buffer, uint64_t page) {
  return {buffer.find_page(page), std::min(kPageSize, buffer.size() - page * kPageSize)};
}

}  // namespace attest
