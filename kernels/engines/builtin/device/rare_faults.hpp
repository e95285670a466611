// Faults that only a few sizes show, for measuring guidance. Under each, the last key is dropped.
#pragma once

#include "hooks.hpp"

namespace attest::builtin {

DEVICE bool meets_rare_fault(int queries, int keys) {
  const Arguments& args = arguments();
  if (!ATTEST_FAULT_HOOKS || args.rare_fault == 0 || keys == 0) return false;
  const bool conditions[] = {
      keys >= 1521 && keys <= 1535,
      keys == 777,
      keys > 9216 && keys % 256 >= 241,
      queries == keys + 300,
      queries == 333,
      keys > 1024 && keys % 512 == 200,
      queries > 256 && queries % 64 == 23,
      args.heads == 40,
      args.k.group == 7,
      args.left_bound == 150,
      keys - args.left_bound == 300,
      args.k.page_size == 48,
      batch_id() == 9 && keys > 3,
      queries * keys >= 50'000 && queries * keys <= 50'100,
      multiply_24(keys * 1500, 1) != keys * 1500U,
      args.heads == 12 && keys == 70,
      queries == 19 && keys % 32 == 9,
      args.right_bound == 210,
      keys >= 3000 && keys <= 3010 && queries > 8,
      queries + keys == 700,
  };
  static_assert(sizeof conditions == kRareFaults);
  bool meets = false;
#pragma unroll
  for (uint32_t fault = 1; fault <= kRareFaults; ++fault) meets |= args.rare_fault == fault && conditions[fault - 1];
  return meets;
}

}  // namespace attest::builtin
