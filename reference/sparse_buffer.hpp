#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace attest {

// Bytes that cost memory only where they were written. All others read as a repeating poison pattern.
// Threads may read and write at once, as long as they do not race on one byte.
class SparseBuffer {
 public:
  static constexpr uint64_t kPageSize = 4096;
  static constexpr uint64_t kMaxSize = uint64_t{1} << 40;

  // Byte i of an untouched buffer is byte i % 8 of `poison`, little-endian.
  explicit SparseBuffer(uint64_t size = 0, uint64_t poison = ~uint64_t{0});
  SparseBuffer(const SparseBuffer& other);
  SparseBuffer(SparseBuffer&& other) noexcept;
  SparseBuffer& operator=(SparseBuffer other) noexcept;
  ~SparseBuffer();

  uint64_t size() const { return size_; }
  uint64_t poison() const { return poison_; }

  // Both throw std::out_of_range past the end.
  void read(uint64_t offset, std::span<std::byte> bytes) const;
  void write(uint64_t offset, std::span<const std::byte> bytes);

  // Direct access for hot loops; `page` must lie inside the buffer. find_page is null for an untouched page.
  const std::byte* find_page(uint64_t page) const {
    const Leaf* leaf = leaves_[page / kLeafPages].load(std::memory_order_acquire);
    return leaf != nullptr ? (*leaf)[page % kLeafPages].load(std::memory_order_acquire) : nullptr;
  }
  std::byte* touch_page(uint64_t page);

  std::vector<uint64_t> touched_pages() const;  // ascending

  // Equal sizes and equal bytes, whichever pages hold them.
  bool operator==(const SparseBuffer& other) const;

 private:
  static constexpr uint64_t kLeafPages = 512;
  using Leaf = std::array<std::atomic<std::byte*>, kLeafPages>;

  void check_range(uint64_t offset, uint64_t count) const;

  uint64_t size_;
  uint64_t poison_;
  std::vector<std::atomic<Leaf*>> leaves_;
};

class Hasher;

// Equal buffers give equal hashes, whichever pages hold their bytes.
void hash_content(const SparseBuffer& buffer, Hasher& hasher);

}  // namespace attest
