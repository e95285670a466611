#include "attest/kernels/executor/address_space.hpp"

#include <algorithm>

#include "attest/reference/support/random.hpp"

namespace attest::executor {
namespace {

constexpr uint64_t kFourGib = uint64_t{1} << 32;
// Unless it straddles a 4 GiB line, a buffer starts this far above one, and up to kBaseSpread further.
// Bit 31 is set, which shows an address whose low half is sign-extended.
constexpr uint64_t kUsualBase = uint64_t{1} << 31;
constexpr uint64_t kBaseSpread = uint64_t{1} << 27;

// The distance of a buffer's base from a 4 GiB line.
uint64_t displacement(const Binding& binding, const Placement& placement, Random& random) {
  const uint64_t alignment = std::max<uint64_t>(binding.alignment, 1);
  const uint64_t size = std::min(binding.bytes->size(), kFourGib);
  if (placement.straddle && size > alignment) {
    uint64_t steps = random.between(1, (size - 1) / alignment);
    if (placement.exact_alignment && steps % 2 == 0) --steps;
    return kFourGib - steps * alignment;
  }
  const uint64_t start = kUsualBase + static_cast<uint64_t>(random.between(0, 63)) * (kBaseSpread / 64);
  return start + (placement.exact_alignment ? alignment : 0);
}

}  // namespace

AddressSpace::AddressSpace(std::span<const Binding> bindings, const Placement& placement, uint64_t seed) {
  size_t slot = kFirstBindingSlot;
  for (const Binding& binding : bindings) {
    // Seeded by identity, so that a buffer stays in place while a shrinker drops others.
    Random random(derive_seed(derive_seed(seed, static_cast<uint64_t>(binding.id.space)), binding.id.index));
    regions_[slot] = {origin(slot) + displacement(binding, placement, random), binding.bytes, &binding, binding.name};
    --slot;
  }
}

uint64_t AddressSpace::map(size_t slot, const SparseBuffer& bytes, std::string_view name) {
  regions_[slot] = {origin(slot), &bytes, nullptr, name};
  return origin(slot);
}

const Region* AddressSpace::find(BufferId id) const {
  for (size_t slot = kFirstBindingSlot; regions_[slot].binding != nullptr; --slot) {
    if (regions_[slot].binding->id == id) return &regions_[slot];
  }
  return nullptr;
}

}  // namespace attest::executor
