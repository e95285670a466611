// Restates a band as one of the masks that AITER's kernels know.
#pragma once

#include <cstdint>
#include <vector>

#include "attest/kernels/engine.hpp"

namespace attest::aiter {

// The tables' mask column.
enum class Mask { None, TopLeft, BottomRight, Window };

// The masks that show every query of the problem the same keys as its band, the one that the graph spells first.
// Window alone if no other does.
std::vector<Mask> equivalent_masks(const Problem& problem);

// The first of those that is not TopLeft, for a launcher that has no such mask; else Window, which it lacks too.
Mask without_top_left(const std::vector<Mask>& masks);

// Whether the entry points ask for a window, which they do even if it hides no key.
bool is_passed_as_window(const Problem& problem);

// The band that the launcher is given: that window, or else the problem's without the bounds that hide no key.
Band effective_band(const Problem& problem);

// What a graph needs to select a kernel with this mask, and what it may have besides.
void add_mask_features(Mask mask, KernelProfile& profile);

Decline decline_mask(const Problem& problem);

}  // namespace attest::aiter
