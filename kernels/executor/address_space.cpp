#include "attest/kernels/executor/address_space.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "attest/reference/layout.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/random.hpp"

namespace attest::executor {
namespace {

constexpr uint64_t kFourGib = uint64_t{1} << 32;
// Unless it straddles a 4 GiB line, a buffer starts this far above one, and up to kBaseSpread further.
// Bit 31 is set, which shows an address whose low half is sign-extended.
constexpr uint64_t kUsualBase = uint64_t{1} << 31;
constexpr uint64_t kBaseSpread = uint64_t{1} << 27;
constexpr uint64_t kPackedGap = uint64_t{64} << 20;
constexpr uint64_t kPackedAlignment = uint64_t{2} << 20;

}  // namespace

namespace {

constexpr uint64_t kSparseBytes = uint64_t{1} << 26;

// The byte at which some live row of a tensor starts.
std::optional<uint64_t> draw_row(const Binding& binding, Random& random) {
  const Layout* layout = binding.layout;
  if (layout == nullptr) return std::nullopt;
  const int64_t batch = random.between(0, layout->shape[0] - 1);
  if (layout->live_rows(batch) == 0) return std::nullopt;
  const int64_t head = random.between(0, layout->shape[1] - 1);
  return layout->row_offset(batch, head, random.between(0, layout->live_rows(batch) - 1)) * size_of(layout->type);
}

}  // namespace

uint64_t displacement(const Binding& binding, const Placement& placement, uint64_t seed) {
  // Seeded by identity, so that a buffer stays in place while a shrinker drops others.
  Random random(derive_seed(derive_seed(seed, static_cast<uint64_t>(binding.id.space)), binding.id.index));
  const uint64_t alignment = std::max<uint64_t>(binding.alignment, 1);
  const uint64_t size = std::min(binding.bytes->size(), kFourGib);
  if (const auto offset = start_offset_of(binding, placement)) return kUsualBase + *offset;
  if (placement.straddle && size > alignment) {
    uint64_t steps = random.between(1, (size - 1) / alignment);
    // Of a buffer that is mostly gaps, a random byte is seldom near any element.
    if (const auto row = size > kSparseBytes ? draw_row(binding, random) : std::nullopt) {
      steps = std::clamp<uint64_t>(*row % kFourGib / alignment + 1, 1, (kFourGib - 1) / alignment);
    }
    if (placement.exact_alignment && steps % 2 == 0) --steps;
    return kFourGib - steps * alignment;
  }
  const uint64_t start = kUsualBase + static_cast<uint64_t>(random.between(0, 63)) * (kBaseSpread / 64);
  return start + (placement.exact_alignment ? alignment : 0);
}

AddressSpace::AddressSpace(std::span<const Binding> bindings, const Placement& placement, uint64_t seed)
    : placement_(placement), seed_(seed) {
  packed_.reserve(bindings.size() - std::min(bindings.size(), kWideBindings));
  for (const Binding& binding : bindings) add(binding);
}

uint64_t AddressSpace::add(const Binding& binding) {
  if (binding.address) {
    const auto above = std::ranges::upper_bound(packed_, *binding.address, {}, &Region::base);
    return packed_.insert(above, {*binding.address, binding.bytes, &binding, binding.name})->base;
  }
  if (wide_ == kWideBindings) return pack(binding);
  const size_t slot = kFirstBindingSlot - wide_++;
  regions_[slot] = {origin(slot) + displacement(binding, placement_, seed_), binding.bytes, &binding, binding.name};
  return regions_[slot].base;
}

uint64_t AddressSpace::pack(const Binding& binding) {
  const uint64_t excess = placement_.exact_alignment ? binding.alignment : 0;
  const uint64_t step = std::max({kPackedAlignment, binding.alignment, 2 * excess});
  const uint64_t base = (packed_end_ + kPackedGap + step - 1) / step * step + excess;
  const uint64_t end = base + std::max(binding.bytes->size(), binding.alignment);
  if (wide_ + packed_.size() == kMaxBindings || end + kPackedGap > kPackedEnd) {
    throw Unsupported(fmt::format("the executor maps at most {} buffers, with {} TiB for those after the first {}",
                                  kMaxBindings, (kPackedEnd - kPackedBegin) >> 40, kWideBindings));
  }
  packed_end_ = end;
  packed_.push_back({base, binding.bytes, &binding, binding.name});
  return base;
}

const Region* AddressSpace::near_packed(uint64_t address) const {
  const auto above = std::ranges::upper_bound(packed_, address, {}, &Region::base);
  const Region* nearest = nullptr;
  uint64_t distance = uint64_t{1} << (kSlotBits - 2);
  if (above != packed_.end() && above->base - address < distance) {
    nearest = &*above;
    distance = above->base - address;
  }
  if (above == packed_.begin()) return nearest;
  const Region& below = above[-1];
  return address - std::min(address, below.base + below.size()) < distance ? &below : nearest;
}

uint64_t AddressSpace::map(size_t slot, const SparseBuffer& bytes, std::string_view name) {
  regions_[slot] = {origin(slot), &bytes, nullptr, name};
  return origin(slot);
}

const Region* AddressSpace::find(BufferId id) const {
  for (size_t slot = kFirstBindingSlot; regions_[slot].binding != nullptr; --slot) {
    if (regions_[slot].binding->id == id) return &regions_[slot];
  }
  const auto found = std::ranges::find(packed_, id, [](const Region& region) { return region.binding->id; });
  return found != packed_.end() ? &*found : nullptr;
}

}  // namespace attest::executor
