// Flash attention on the host, in fp32, with the roundings that real kernels make. The bound must accept every style.
#pragma once

#include "attest/reference/numerics.hpp"
#include "oracles/random_blueprints.hpp"

namespace attest::test {

struct KernelStyle {
  Numerics numerics;
  int64_t key_tile = 64;
  int64_t products_per_rounding = 8;  // as in a matrix instruction; 1 is a chain of FMAs
  bool truncating_sums = false;
  bool last_tile_first = false;
  bool rounded_denominator = false;     // backward: dS is made from the rounded P
  bool scales_before_rounding = false;  // backward: dS
  float lazy_margin = 0;                // the running maximum moves only when it is this far behind, in base 2

  // Faults.
  float gain = 1;
  bool drops_last_key = false;
  bool narrow_accumulator = false;  // the running sum is rounded to the input type after each tile
};

KernelStyle random_style(Random& random, DataType input);

// Writes every output. It has no seeded dropout.
void run_model(const KernelStyle& style, Prepared& prepared);

}  // namespace attest::test
