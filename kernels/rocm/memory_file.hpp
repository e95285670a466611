// A program's device memory is one sparse file, which it maps so that an offset is both a host and a device address.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <system_error>

namespace attest::rocm {

// Clear of where Linux puts programs and libraries, and of AddressSanitizer's ranges. attest places a case's tensors
// below kHeapBegin, and the program allocates from there on.
inline constexpr uint64_t kMemoryBegin = uint64_t{18} << 40;
inline constexpr uint64_t kHeapBegin = uint64_t{32} << 40;
inline constexpr uint64_t kMemoryEnd = uint64_t{80} << 40;
inline constexpr uint64_t kHostPage = 4096;

// One allocation.
struct Block {
  uint64_t address = 0;
  uint64_t size = 0;
  uint64_t poison = 0;  // what its untouched bytes stand for
  uint64_t serial = 0;  // counts the program's allocations
};

// Does not own its descriptor. Writing throws std::system_error if memory runs out.
class MemoryFile {
 public:
  explicit MemoryFile(int descriptor) : descriptor_(descriptor) {}

  int descriptor() const { return descriptor_; }

  // Calls visit(begin, end) for each part of the range that has been touched.
  template <class Visit>
  void for_each_touched(uint64_t begin, uint64_t end, Visit visit) const {
    while (begin < end) {
      const off_t data = lseek(descriptor_, static_cast<off_t>(begin), SEEK_DATA);
      if (data < 0 || static_cast<uint64_t>(data) >= end) return;
      begin = std::min<uint64_t>(lseek(descriptor_, data, SEEK_HOLE), end);
      visit(static_cast<uint64_t>(data), begin);
    }
  }

  // Fills the untouched pages that the range lies on, which the host would read as zeros.
  void poison_untouched(uint64_t begin, uint64_t end, uint64_t poison) const {
    begin = begin / kHostPage * kHostPage;
    end = (end + kHostPage - 1) / kHostPage * kHostPage;
    for_each_touched(begin, end, [&](uint64_t touched, uint64_t after) {
      fill(begin, touched, poison);
      begin = after;
    });
    fill(begin, end, poison);
  }

  void forget(uint64_t begin, uint64_t end) const {
    fallocate(descriptor_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(begin),
              static_cast<off_t>(end - begin));
  }

  void read(uint64_t address, void* bytes, size_t count) const {
    check(pread(descriptor_, bytes, count, static_cast<off_t>(address)), count);
  }
  void write(uint64_t address, const void* bytes, size_t count) const {
    check(pwrite(descriptor_, bytes, count, static_cast<off_t>(address)), count);
  }

 private:
  static void check(ssize_t moved, size_t count) {
    if (moved != static_cast<ssize_t>(count)) throw std::system_error(errno, std::generic_category(), "device memory");
  }

  void fill(uint64_t begin, uint64_t end, uint64_t pattern) const {
    std::array<uint64_t, 4 * kHostPage / sizeof pattern> run;  // NOLINT(*-member-init): only what is filled is written
    std::fill_n(run.begin(), std::min<uint64_t>(run.size(), (end - begin) / sizeof pattern), pattern);
    for (; begin < end; begin += sizeof run) write(begin, run.data(), std::min<uint64_t>(sizeof run, end - begin));
  }

  int descriptor_;
};

}  // namespace attest::rocm
