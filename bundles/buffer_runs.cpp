#include "attest/bundles/buffer_runs.hpp"

#include <algorithm>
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
  for (size_t done = 0; done < bytes.size(); done += kPageSize) {
    const auto page = bytes.subspan(done, std::min<size_t>(kPageSize, bytes.size() - done));
    if (!is_poison(page, buffer.poison())) buffer.write(offset + done, page);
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
