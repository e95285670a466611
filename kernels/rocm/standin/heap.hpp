// The program's device memory. Allocations lie far apart, so that an overrun lands in none of them.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "attest/kernels/rocm/memory_file.hpp"

namespace attest::standin {

// Every method may be called from any thread. A forked child gets a copy of the memory.
class Heap {
 public:
  static constexpr uint64_t kMaxBytes = uint64_t{1} << 40;

  static Heap& instance();  // throws std::system_error if the memory cannot be mapped

  void* allocate(uint64_t bytes);  // null if there is no room
  bool release(const void* pointer);

  // The allocation that holds the pointer, or ends at it.
  std::optional<rocm::Block> find(const void* pointer) const;
  std::string blocks() const;  // all of them, as an array of Block

  // For later allocations. With 0 they are not filled, and so cost nothing until they are used.
  void set_poison(uint64_t poison);

  rocm::MemoryFile file() const { return file_; }

 private:
  struct Slot {
    uint64_t begin;
    uint64_t end;
    uint64_t address;
  };

  Heap();
  std::optional<Slot> take_slot(uint64_t bytes);
  void copy_for_child();

  mutable std::mutex mutex_;
  rocm::MemoryFile file_;
  rocm::MemoryFile childs_file_{-1};
  std::map<uint64_t, std::pair<rocm::Block, Slot>> live_;  // by address
  std::multimap<uint64_t, Slot> free_;                     // by the bytes that they can hold
  uint64_t frontier_ = rocm::kHeapBegin;
  uint64_t slots_ = 0;
  uint64_t serial_ = 0;
  uint64_t poison_ = ~uint64_t{0};
};

// Whether the pointer is a device address: of an allocation, a case's tensor, or the gaps between them.
inline bool is_device_pointer(const void* pointer) {
  const auto address = reinterpret_cast<uint64_t>(pointer);
  return address >= rocm::kMemoryBegin && address < rocm::kMemoryEnd;
}

}  // namespace attest::standin
