// The reference: attention in fp64 for gfx942, gfx950 and sm_90. See docs/gpu.md.
#include "backward.hpp"
#include "forward.hpp"
#include "results.hpp"

// One form for each type in which operands can wait in LDS.
#define TILED_KERNELS(name, Arguments, body, residents)       \
  KERNEL(name##_bfloat16, Arguments, body<__bf16>, residents) \
  KERNEL(name##_half, Arguments, body<_Float16>, residents)   \
  KERNEL(name##_double, Arguments, body<double>, residents)

namespace attest::hip {

TILED_KERNELS(forward, ForwardArguments, forward, 2)
TILED_KERNELS(backward_weights, WeightArguments, weights, 3)
TILED_KERNELS(backward_product, ProductArguments, product, 3)
KERNEL(backward_rows, RowTermArguments, row_terms, 12)
KERNEL(store_result, StoreArguments, store_rows, 16)
KERNEL(fold_axis, FoldArguments, fold, 16)

}  // namespace attest::hip
