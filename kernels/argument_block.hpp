#pragma once

#include <cstring>
#include <type_traits>

#include "attest/kernels/launch.hpp"

namespace attest {

// Writes a launch's arguments by byte position, growing the block as needed.
class ArgumentBlock {
 public:
  explicit ArgumentBlock(Launch& launch) : launch_(launch) {}

  template <class T>
    requires std::is_trivially_copyable_v<T>
  void set(size_t position, const T& value) {
    if (launch_.arguments.size() < position + sizeof(T)) launch_.arguments.resize(position + sizeof(T));
    std::memcpy(launch_.arguments.data() + position, &value, sizeof(T));
  }

  void point(size_t position, BufferId buffer, int64_t byte_offset = 0) {
    set(position, uint64_t{0});
    launch_.pointers.push_back({static_cast<uint32_t>(position), buffer, byte_offset});
  }

 private:
  Launch& launch_;
};

}  // namespace attest
