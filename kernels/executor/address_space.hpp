// Device memory: a few buffers, high and far apart in an otherwise empty 64-bit space.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "attest/kernels/device.hpp"

namespace attest::executor {

struct Region {
  uint64_t base = 0;
  const SparseBuffer* bytes = nullptr;
  const Binding* binding = nullptr;  // null for the code object and the argument block
  std::string_view name;

  uint64_t size() const { return bytes->size(); }
  bool writable() const { return binding != nullptr && binding->writable; }
};

class AddressSpace {
 public:
  static constexpr size_t kMaxBindings = 56;

  // There must be at most kMaxBindings.
  AddressSpace(std::span<const Binding> bindings, const Placement& placement, uint64_t seed);

  // What each launch brings along. Both return the base address.
  uint64_t map_code(const SparseBuffer& bytes) { return map(kCodeSlot, bytes, "the code object"); }
  uint64_t map_arguments(const SparseBuffer& bytes) { return map(kArgumentSlot, bytes, "the argument block"); }

  const Region* find(BufferId id) const;
  // The region that holds `address` or lies within 512 GiB of it.
  const Region* near(uint64_t address) const {
    const uint64_t slot = address >> kSlotBits;
    return slot < regions_.size() && regions_[slot].bytes != nullptr ? &regions_[slot] : nullptr;
  }

 private:
  // Each region has a slot to itself in the 47 bits that user addresses have.
  static constexpr int kSlotBits = 41;
  static constexpr size_t kCodeSlot = 63;
  static constexpr size_t kArgumentSlot = 62;
  static constexpr size_t kFirstBindingSlot = 61;  // and downwards

  static uint64_t origin(size_t slot) { return (uint64_t{slot} << kSlotBits) + (uint64_t{1} << (kSlotBits - 2)); }
  uint64_t map(size_t slot, const SparseBuffer& bytes, std::string_view name);

  std::array<Region, 64> regions_;
};

}  // namespace attest::executor
