#include "attest/kernels/engines/aiter/masks.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "attest/reference/diagonals.hpp"

namespace attest::aiter {
namespace {

// The entry points, whose windows are bottom-right, take a bound of as many keys as there are for none. With more
// queries than keys, such a right bound may still hide some.
Band band_passed_on(const Problem& problem) {
  Band band = problem.band;
  if (problem.has(Port::PageTableK) || band.diagonal != Diagonal::BottomRight) return band;
  const int64_t keys = std::max<int64_t>(std::ranges::max(problem.keys), 1);
  if (band.left > keys) band.left.reset();
  if (band.right >= keys) band.right.reset();
  return band;
}

bool masks_alike(const Problem& problem, const Band& band) {
  const Band asked = band_passed_on(problem);
  for (int64_t batch = 0; batch < problem.batches; ++batch) {
    const int64_t queries = problem.queries[batch];
    const int64_t keys = problem.keys[batch];
    if (queries == 0 || keys == 0) continue;
    if (diagonals(asked, queries, keys) != diagonals(band, queries, keys)) return false;
  }
  return true;
}

Band band_of(Mask mask) {
  if (mask == Mask::None) return {};
  return {.right = 0, .diagonal = mask == Mask::TopLeft ? Diagonal::TopLeft : Diagonal::BottomRight};
}

}  // namespace

std::vector<Mask> equivalent_masks(const Problem& problem) {
  std::vector<Mask> masks{Mask::None, Mask::BottomRight, Mask::TopLeft};
  if (problem.band.right == 0) {
    masks = {Mask::BottomRight, Mask::TopLeft, Mask::None};
    if (problem.band.diagonal == Diagonal::TopLeft) std::swap(masks[0], masks[1]);
  }
  std::erase_if(masks, [&](Mask mask) { return !masks_alike(problem, band_of(mask)); });
  if (masks.empty()) masks.push_back(Mask::Window);
  return masks;
}

Mask without_top_left(const std::vector<Mask>& masks) {
  const auto found = std::ranges::find_if(masks, [](Mask mask) { return mask != Mask::TopLeft; });
  return found == masks.end() ? Mask::Window : *found;
}

bool is_passed_as_window(const Problem& problem) {
  const Band band = band_passed_on(problem);
  return band.diagonal == Diagonal::BottomRight && (band.left || band.right > 0);
}

Band effective_band(const Problem& problem) {
  Band band = band_passed_on(problem);
  if (is_passed_as_window(problem)) return band;
  if (masks_alike(problem, {std::nullopt, band.right, band.diagonal})) band.left.reset();
  if (masks_alike(problem, {band.left, std::nullopt, band.diagonal})) band.right.reset();
  return band;
}

void add_mask_features(Mask mask, KernelProfile& profile) {
  profile.required.set(Feature::Causal, mask == Mask::TopLeft || mask == Mask::BottomRight);
  profile.required.set(Feature::BottomRight, mask == Mask::BottomRight);
  if (mask == Mask::Window) {
    profile.required.set(Feature::Window);
    profile.optional = profile.optional | Features{Feature::Causal, Feature::RightBound, Feature::BottomRight};
  }
}

Decline decline_mask(const Problem& problem) {
  return {"mask", fmt::format("the band is {} at Sq {} and Skv {}: no kernel of this type and head size has it",
                              describe(problem.band), problem.max_queries, problem.max_keys)};
}

}  // namespace attest::aiter
