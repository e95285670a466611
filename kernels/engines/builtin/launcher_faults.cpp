// The planted faults that live on the host: each spoils a correct call.
#include <algorithm>
#include <cmath>

#include "attest/kernels/engines/builtin/launcher.hpp"

namespace attest::builtin {

void plant(Fault fault, const Problem& problem, Call& call) {
  Arguments& args = call.arguments;
  const int element_bytes = size_of(problem.layout(Port::Q).type);
  args.faults |= bit_of(fault);
  switch (fault) {
    case Fault::OutputWithQueryStrides:
      if (args.qk_dim != args.v_dim || args.o.vectorised != args.q.vectorised) break;
      args.o.head_stride = args.q.head_stride;
      args.o.row_stride = args.q.row_stride;
      break;
    case Fault::StatsAssumedPacked:
      args.stats.row_stride = sizeof(float);
      break;
    case Fault::ColumnStrideIgnored:
      args.v.rows.column_stride = element_bytes;
      break;
    case Fault::ValuesThroughKeyTable:
      if (args.k.page_size == args.v.page_size) args.v.page_table = args.k.page_table;
      break;
    case Fault::ValuesWithKeyHeads:
      args.v.group = std::max(args.v.group, args.k.group);
      break;
    case Fault::RaggedMultiplierIgnored:
      for (TensorRef* tensor : {&args.q, &args.k.rows, &args.v.rows}) {
        if (tensor->offsets.data != 0) tensor->batch_stride = element_bytes;
      }
      break;
    case Fault::DefaultScale:
      if (!problem.attributes().scale) args.scale_value = 1 / std::sqrt(static_cast<float>(args.qk_dim));
      break;
    case Fault::ScaleSignLost:
      args.scale_value = std::abs(args.scale_value);
      break;
    case Fault::SinkIgnored:
      args.sink = {};
      break;
    case Fault::GridRoundedDown:
      call.grid[0] = std::max<int64_t>(problem.max_queries / kQueryTile, 1);
      break;
    case Fault::WindowOffByOne:
      ++args.left_bound;
      break;
    case Fault::WrongAlignment:
      args.bottom_right = 1;
      break;
    case Fault::RightBoundDropped:
      if (args.right_bound != kOpenBound) args.right_bound = 0;
      break;
    case Fault::ArrivalOrder:
      args.tickets = kTicketsToken;
      break;
    default:
      break;
  }
}

}  // namespace attest::builtin
