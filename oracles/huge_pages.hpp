// Fresh memory costs a fault for each page, which rivals the arithmetic on it unless the pages are huge.
#pragma once

#include <sys/mman.h>

#include <memory>
#include <vector>

namespace attest {

inline constexpr size_t kHugePageBytes = size_t{2} << 20;

// Only a hint, and only for the whole huge pages in the range that nothing has touched yet.
inline void prefer_huge_pages(void* first, size_t bytes) {
  if (std::align(kHugePageBytes, kHugePageBytes, first, bytes) == nullptr) return;
  madvise(first, bytes / kHugePageBytes * kHugePageBytes, MADV_HUGEPAGE);
}

template <class T>
std::vector<T> large_zeros(size_t count) {
  std::vector<T> zeros;
  zeros.reserve(count);
  prefer_huge_pages(zeros.data(), count * sizeof(T));
  zeros.resize(count);
  return zeros;
}

}  // namespace attest
