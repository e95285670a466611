// The reference: attention in fp64 for gfx942, gfx950 and sm_90. See docs/gpu.md.
#include "backward.hpp"
#include "forward.hpp"
#include "results.hpp"

namespace attest::hip {

// The narrow kernels serve operands of up to 16 bits.
KERNEL(forward_narrow, ForwardArguments, forward<uint32_t>)
KERNEL(forward_wide, ForwardArguments, forward<double>)
KERNEL(backward_rows, RowTermArguments, row_terms)
KERNEL(backward_weights_narrow, WeightArguments, weights<uint32_t>)
KERNEL(backward_weights_wide, WeightArguments, weights<double>)
KERNEL(backward_product_narrow, ProductArguments, product<uint32_t>)
KERNEL(backward_product_wide, ProductArguments, product<double>)
KERNEL(store_result, StoreArguments, store_rows)
KERNEL(fold_axis, FoldArguments, fold)

}  // namespace attest::hip
