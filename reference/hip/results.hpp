// From fp64 results in the workspace to the outputs (rules 29-31).
#pragma once

#include "elements.hpp"

namespace attest::hip {

DEVICE void store_rows(const StoreArguments& args) {
  const Share share(args.grid);
  const int live = args.lengths != 0 ? global<int>(args.lengths + share.head.batch * sizeof(Lengths)) : args.dense_rows;
  const int rows = min(max(live, args.dense_rows) - share.first_row, kOwnedRows);
  const double factor = value_of(args.factor, share.head);
  // As many threads share a row as it has columns, to a power of two.
  const int shift = 31 - __builtin_clz(min(args.columns, kThreads));
#pragma nounroll
  for (int row = share.first_row + (thread_id() >> shift); row < share.first_row + rows; row += kThreads >> shift) {
    const Address start = address_of(args.target, share.head, row);
    const double* values = row_of(args.values, share.head, row);
#pragma nounroll
    for (int column = thread_id() & ((1 << shift) - 1); column < args.columns; column += 1 << shift) {
      const double value = row < live ? values[column] * factor : args.pad_value;
      store(args.target.format, start + column * args.target.column_stride, value);
    }
  }
}

DEVICE void fold(const FoldArguments& args) {
  uint32_t index = workgroup_x() * kThreads + thread_id();
  Address source = args.source;
  Address target = args.target;
#pragma unroll
  for (int axis = 3; axis >= 0; --axis) {
    source += index % args.extents[axis] * args.source_strides[axis];
    target += index % args.extents[axis] * args.target_strides[axis];
    index /= args.extents[axis];
  }
  if (index != 0) return;
  double result = args.fold == Fold::Accumulate ? global<double>(target) : 0;
#pragma nounroll
  for (int i = 0; i < args.count; ++i) {
    const double value = global<double>(source + i * args.step);
    result = args.fold == Fold::LargestMagnitude ? max(result, abs(value)) : result + value;
  }
  global<double>(target) = result;
}

}  // namespace attest::hip
