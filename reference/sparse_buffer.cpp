#include "attest/reference/sparse_buffer.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <stdexcept>
#include <utility>

#include "attest/reference/support/hash.hpp"

namespace attest {
namespace {

using Page = std::array<uint64_t, SparseBuffer::kPageSize / sizeof(uint64_t)>;

// Stores `fresh` in an empty slot. If another thread got there first, its object wins.
template <class Stored, class Owned>
Stored* install(std::atomic<Stored*>& slot, std::unique_ptr<Owned> fresh) {
  Stored* present = nullptr;
  if (!slot.compare_exchange_strong(present, reinterpret_cast<Stored*>(fresh.get()))) return present;
  return reinterpret_cast<Stored*>(fresh.release());
}

uint64_t checked_size(uint64_t size) {
  if (size > SparseBuffer::kMaxSize) throw std::length_error("a buffer is larger than 1 TiB");
  return size;
}

}  // namespace

SparseBuffer::SparseBuffer(uint64_t size, uint64_t poison)
    : size_(checked_size(size)),
      poison_(poison),
      leaves_((size + kPageSize * kLeafPages - 1) / (kPageSize * kLeafPages)) {}

SparseBuffer::SparseBuffer(const SparseBuffer& other) : SparseBuffer(other.size_, other.poison_) {
  for (const uint64_t page : other.touched_pages()) std::memcpy(touch_page(page), other.find_page(page), kPageSize);
}

SparseBuffer::SparseBuffer(SparseBuffer&& other) noexcept
    : size_(std::exchange(other.size_, 0)), poison_(other.poison_), leaves_(std::move(other.leaves_)) {}

SparseBuffer& SparseBuffer::operator=(SparseBuffer other) noexcept {
  std::swap(size_, other.size_);
  std::swap(poison_, other.poison_);
  leaves_.swap(other.leaves_);
  return *this;
}

SparseBuffer::~SparseBuffer() {
  for (const auto& slot : leaves_) {
    const std::unique_ptr<Leaf> leaf(slot.load());
    if (!leaf) continue;
    for (const auto& page : *leaf) delete reinterpret_cast<Page*>(page.load());
  }
}

std::byte* SparseBuffer::touch_page(uint64_t page) {
  auto& leaf_slot = leaves_[page / kLeafPages];
  Leaf* leaf = leaf_slot.load(std::memory_order_acquire);
  if (leaf == nullptr) leaf = install(leaf_slot, std::make_unique<Leaf>());

  auto& slot = (*leaf)[page % kLeafPages];
  if (std::byte* bytes = slot.load(std::memory_order_acquire)) return bytes;
  auto fresh = std::make_unique_for_overwrite<Page>();
  fresh->fill(poison_);
  return install(slot, std::move(fresh));
}

void SparseBuffer::check_range(uint64_t offset, uint64_t count) const {
  if (offset > size_ || count > size_ - offset) throw std::out_of_range("access past the end of a buffer");
}

void SparseBuffer::read(uint64_t offset, std::span<std::byte> bytes) const {
  check_range(offset, bytes.size());
  while (!bytes.empty()) {
    const uint64_t count = std::min<uint64_t>(bytes.size(), kPageSize - offset % kPageSize);
    if (const std::byte* page = find_page(offset / kPageSize)) {
      std::memcpy(bytes.data(), page + offset % kPageSize, count);
    } else {
      const uint64_t pattern = std::rotr(poison_, static_cast<int>(offset % 8 * 8));
      for (uint64_t at = 0; at + 8 <= count; at += 8) std::memcpy(&bytes[at], &pattern, 8);
      std::memcpy(bytes.data() + count / 8 * 8, &pattern, count % 8);
    }
    offset += count;
    bytes = bytes.subspan(count);
  }
}

void SparseBuffer::write(uint64_t offset, std::span<const std::byte> bytes) {
  check_range(offset, bytes.size());
  while (!bytes.empty()) {
    const uint64_t count = std::min<uint64_t>(bytes.size(), kPageSize - offset % kPageSize);
    std::memcpy(touch_page(offset / kPageSize) + offset % kPageSize, bytes.data(), count);
    offset += count;
    bytes = bytes.subspan(count);
  }
}

std::vector<uint64_t> SparseBuffer::touched_pages() const {
  std::vector<uint64_t> pages;
  for (uint64_t index = 0; index < leaves_.size(); ++index) {
    const Leaf* leaf = leaves_[index].load();
    if (leaf == nullptr) continue;
    for (uint64_t page = 0; page < kLeafPages; ++page) {
      if ((*leaf)[page].load() != nullptr) pages.push_back(index * kLeafPages + page);
    }
  }
  return pages;
}

bool SparseBuffer::operator==(const SparseBuffer& other) const {
  if (size_ != other.size_) return false;
  std::vector<uint64_t> pages = touched_pages();
  for (const uint64_t page : other.touched_pages()) {
    if (find_page(page) == nullptr) pages.push_back(page);
  }
  const bool some_page_is_poison_in_both = pages.size() * kPageSize < size_;
  if (some_page_is_poison_in_both && poison_ != other.poison_) return false;

  std::array<std::byte, kPageSize> ours;
  std::array<std::byte, kPageSize> theirs;
  return std::all_of(pages.begin(), pages.end(), [&](uint64_t page) {
    const uint64_t count = std::min(kPageSize, size_ - page * kPageSize);
    read(page * kPageSize, std::span(ours).first(count));
    other.read(page * kPageSize, std::span(theirs).first(count));
    return std::memcmp(ours.data(), theirs.data(), count) == 0;
  });
}

void hash_content(const SparseBuffer& buffer, Hasher& hasher) {
  const std::array header{buffer.size(), buffer.poison()};
  hasher.add(std::as_bytes(std::span(header)));
  std::array<uint64_t, SparseBuffer::kPageSize / sizeof(uint64_t)> untouched;
  untouched.fill(buffer.poison());
  for (const uint64_t page : buffer.touched_pages()) {
    const std::span bytes(buffer.find_page(page),
                          std::min(SparseBuffer::kPageSize, buffer.size() - page * SparseBuffer::kPageSize));
    if (std::memcmp(bytes.data(), untouched.data(), bytes.size()) == 0) continue;
    hasher.add(std::as_bytes(std::span(&page, 1))).add(bytes);
  }
}

}  // namespace attest
