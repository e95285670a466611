// How AITER's launchers differ from one architecture to the next.
#pragma once

#include <array>
#include <string_view>

#include "attest/kernels/architecture.hpp"

namespace attest::aiter {

struct Dialect {
  Arch arch;
  bool has_forward_variants = false;  // a folder for each chip, and a file for each rounding
  bool grids_heads_first_at_192 = false;
  bool squares_go_top_left = false;  // backward with 16-bit atomics, where the two causal masks are the same
  // Backward kernels of its own for Dv = 128, which hold 256 keys and leave dQ to be shuffled. Its other backward
  // kernels are those of gfx942, assembled again.
  bool has_own_backward = false;
  bool has_wide_latent_kernels = false;  // persistent ones that take any count of heads and queries
};

inline constexpr std::array kDialects{
    Dialect{Arch::Gfx942, true, true, true, false},
    Dialect{Arch::Gfx950, false, false, false, true, true},
};

// Null for an architecture whose tables go with other launch rules.
constexpr const Dialect* find_dialect(std::string_view arch) {
  for (const Dialect& each : kDialects) {
    if (architecture(each.arch).name == arch) return &each;
  }
  return nullptr;
}

}  // namespace attest::aiter
