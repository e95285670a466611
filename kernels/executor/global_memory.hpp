// Checked reads and writes of device memory, on behalf of one instruction.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "attest/kernels/executor/address_space.hpp"
#include "attest/kernels/executor/wave.hpp"

namespace attest::executor {

// Remembers the last page that it used, since neighbouring lanes seldom leave it.
class GlobalMemory {
 public:
  explicit GlobalMemory(Wave& wave) : wave_(wave) {}

  ATTEST_INLINE void read(uint64_t address, void* data, uint32_t bytes) {
    if (readable_.holds(address, bytes)) [[likely]] {
      std::memcpy(data, readable_.data + (address - readable_.address), bytes);
    } else {
      read_elsewhere(address, static_cast<std::byte*>(data), bytes);
    }
  }

  // Reads `kBytes` for every lane, to `data` in the order of the lanes.
  template <uint32_t kBytes>
  ATTEST_INLINE void read_all(const std::array<uint64_t, kLanes>& addresses, std::byte* data) {
    constexpr int kRun = 16;
    for (int first = 0; first < kLanes; first += kRun) {
      read(addresses[first], data + first * kBytes, kBytes);
      uint64_t gaps = 0;
      for (uint64_t lane = 0; lane < kRun; ++lane) gaps |= addresses[first + lane] ^ (addresses[first] + lane * kBytes);
      if (gaps == 0 && readable_.holds(addresses[first], kRun * kBytes)) {
        std::memcpy(data + first * kBytes, readable_.data + (addresses[first] - readable_.address),
                    size_t{kRun} * kBytes);
        continue;
      }
      for (int lane = first + 1; lane < first + kRun; ++lane) read(addresses[lane], data + lane * kBytes, kBytes);
    }
  }

  ATTEST_INLINE void write(uint64_t address, const void* data, uint32_t bytes) {
    if (writable_.holds(address, bytes)) [[likely]] {
      std::memcpy(writable_.data + (address - writable_.address), data, bytes);
    } else {
      write_elsewhere(address, static_cast<const std::byte*>(data), bytes);
    }
  }

  // Calls `change` on the bytes, unless they are outside every buffer.
  template <class Change>
  ATTEST_INLINE void update(uint64_t address, uint32_t bytes, Change change) {
    if (writable_.holds(address, bytes)) [[likely]] {
      change(writable_.data + (address - writable_.address));
    } else if (check_update(address, bytes)) {
      std::array<std::byte, sizeof(uint64_t)> value{};
      read_elsewhere(address, value.data(), bytes);
      change(value.data());
      write_elsewhere(address, value.data(), bytes);
    }
  }

 private:
  template <class Byte>
  struct Window {
    uint64_t address = 0;
    uint64_t size = 0;
    Byte* data = nullptr;

    bool holds(uint64_t first, uint32_t bytes) const {
      return first - address < size && first - address + bytes <= size;
    }
  };

  bool check_update(uint64_t address, uint32_t bytes);
  void read_elsewhere(uint64_t address, std::byte* data, uint32_t bytes);
  void write_elsewhere(uint64_t address, const std::byte* data, uint32_t bytes);

  Wave& wave_;
  Window<const std::byte> readable_;
  Window<std::byte> writable_;
};

}  // namespace attest::executor
