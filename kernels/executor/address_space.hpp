// Device memory: buffers that lie far apart in an otherwise empty 64-bit space.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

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

// The distance of a buffer's base from a 4 GiB line.
uint64_t displacement(const Binding& binding, const Placement& placement, uint64_t seed);

// Where the runtime would keep the buffer through which kernels print. Nothing is mapped there.
inline constexpr uint64_t kHostcallAddress = uint64_t{1} << 40;

// Either every binding has its own address, or none has. In that case,
// the first kWideBindings buffers lie a terabyte or more apart. The others are packed into 10 TiB, at least 64 MiB
// apart, and are not moved to straddle a 4 GiB line. Each of those takes its size or its alignment, whichever is more.
class AddressSpace {
 public:
  static constexpr size_t kMaxBindings = 1 << 16;
  static constexpr size_t kWideBindings = 56;

  // There must be at most kMaxBindings. Throws Unsupported if the packed ones do not fit.
  AddressSpace(std::span<const Binding> bindings, const Placement& placement, uint64_t seed);

  // What each launch brings along. Both return the base address.
  uint64_t map_code(const SparseBuffer& bytes) { return map(kCodeSlot, bytes, "the code object"); }
  uint64_t map_arguments(const SparseBuffer& bytes) { return map(kArgumentSlot, bytes, "the argument block"); }

  const Region* find(BufferId id) const;
  // The region that holds `address` or lies within 512 GiB of it; of packed ones, the nearest.
  const Region* near(uint64_t address) const {
    const uint64_t slot = address >> kSlotBits;
    return slot < regions_.size() && regions_[slot].bytes != nullptr ? &regions_[slot] : near_packed(address);
  }

 private:
  // Each wide region has a slot to itself in the 47 bits that user addresses have.
  static constexpr int kSlotBits = 41;
  static constexpr size_t kCodeSlot = 63;
  static constexpr size_t kArgumentSlot = 62;
  static constexpr size_t kFirstBindingSlot = 61;  // and downwards
  static constexpr uint64_t kPackedBegin = uint64_t{1} << kSlotBits;
  static constexpr uint64_t kPackedEnd = uint64_t{kFirstBindingSlot + 1 - kWideBindings} << kSlotBits;

  static uint64_t origin(size_t slot) { return (uint64_t{slot} << kSlotBits) + (uint64_t{1} << (kSlotBits - 2)); }
  uint64_t map(size_t slot, const SparseBuffer& bytes, std::string_view name);
  uint64_t add(const Binding& binding);
  uint64_t pack(const Binding& binding);
  const Region* near_packed(uint64_t address) const;

  Placement placement_;
  uint64_t seed_;
  std::array<Region, 64> regions_;
  size_t wide_ = 0;
  std::vector<Region> packed_;  // by address
  uint64_t packed_end_ = kPackedBegin;
};

}  // namespace attest::executor
