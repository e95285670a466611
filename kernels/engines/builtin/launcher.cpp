#include "attest/kernels/engines/builtin/launcher.hpp"

#include <algorithm>
#include <set>

#include "attest/kernels/argument_block.hpp"

namespace attest::builtin {
namespace {

constexpr int64_t kVectorBytes = 16;
constexpr int64_t kVectorElements = 8;

// A token is a position in the graph's list of tensors, counted from 1.
Address token_of(const Problem& problem, const Tensor& tensor) {
  return static_cast<Address>(&tensor - problem.graph().tensors.data()) + 1;
}

BufferId buffer_of(const Problem& problem, Address token) {
  return token == kTicketsToken ? BufferId::scratch(0) : BufferId::tensor(problem.graph().tensors[token - 1].uid);
}

// A stride that is never taken, as in an empty tensor, may be too large to scale.
int64_t in_bytes(int64_t elements, DataType type) {
  return static_cast<int64_t>(static_cast<uint64_t>(elements) * size_of(type));
}

Table table_of(const Problem& problem, const Tensor* tensor) {
  if (tensor == nullptr) return {};
  const int64_t stride = tensor->strides.empty() ? 0 : tensor->strides.front();
  return {token_of(problem, *tensor), in_bytes(stride, tensor->type), tensor->type == DataType::Int64};
}

Table table_at(const Problem& problem, Port port) { return table_of(problem, problem.graph().find(port)); }

bool is_vectorisable(const Tensor& tensor, const Layout& layout) {
  const auto aligned = [&](int axis) { return in_bytes(layout.strides[axis], layout.type) % kVectorBytes == 0; };
  // Ragged origins are whole rows, and the batch stride is unused.
  return tensor.alignment % kVectorBytes == 0 && layout.strides[3] == 1 && layout.shape[3] % kVectorElements == 0 &&
         (layout.storage == Storage::Ragged || aligned(0)) && aligned(1) && aligned(2);
}

Format format_for(DataType type) {
  if (type == DataType::BFloat16) return Format::BFloat16;
  return type == DataType::Half ? Format::Half : Format::Float;
}

TensorRef tensor_at(const Problem& problem, Port port) {
  if (!problem.has(port)) return {};
  const Tensor& tensor = problem.tensor(port);
  const Layout& layout = problem.layout(port);
  return {
      .data = token_of(problem, tensor),
      .offsets = table_of(problem, tensor.ragged_offset ? problem.graph().find(*tensor.ragged_offset) : nullptr),
      .batch_stride = in_bytes(tensor.ragged_offset ? tensor.ragged_multiplier : layout.strides[0], tensor.type),
      .head_stride = in_bytes(layout.strides[1], tensor.type),
      .row_stride = in_bytes(layout.strides[2], tensor.type),
      .column_stride = in_bytes(layout.strides[3], tensor.type),
      .format = format_for(tensor.type),
      .vectorised = is_vectorisable(tensor, layout),
  };
}

Cache cache_at(const Problem& problem, Port port, Port page_table, int64_t heads) {
  // A page longer than any sequence acts like one of the greatest length.
  const int64_t page_size = std::min<int64_t>(problem.layout(port).page_size, kMaxLength);
  return {tensor_at(problem, port), tensor_at(problem, page_table), static_cast<uint32_t>(page_size),
          static_cast<uint32_t>(problem.q_heads / heads)};
}

Lengths lengths_of(const Problem& problem, Port table, std::initializer_list<Port> side, int64_t maximum) {
  Lengths lengths{.table = table_at(problem, table), .maximum = maximum};
  if (problem.has(table)) return lengths;
  for (const Port port : side) {
    if (problem.has(port) && problem.layout(port).storage == Storage::Ragged) lengths.ragged = tensor_at(problem, port);
  }
  return lengths;
}

DropoutArguments dropout_of(const Problem& problem) {
  if (problem.dropout == Dropout::None) return {.scale_value = 1};
  if (problem.dropout == Dropout::Mask) {
    return {.mask = tensor_at(problem, Port::DropoutMask),
            .scale = tensor_at(problem, Port::DropoutScale),
            .scale_value = 1};
  }
  const float probability = problem.attributes().dropout_probability.value();
  const double threshold = std::clamp<double>((probability - 0.5F) * 0x1p32F, INT32_MIN, INT32_MAX);
  return {.seed = table_at(problem, Port::Seed),
          .offset = table_at(problem, Port::Offset),
          .dump = tensor_at(problem, Port::RngDump),
          .scale_value = static_cast<float>(1 / (1 - double{probability})),
          .threshold = static_cast<int32_t>(threshold)};
}

int32_t bound_of(const std::optional<int64_t>& bound) {
  return static_cast<int32_t>(std::min<int64_t>(bound.value_or(kOpenBound), kOpenBound));
}

std::vector<const Address*> addresses_in(const Arguments& args) {
  std::vector<const Address*> addresses{&args.dropout.seed.data, &args.dropout.offset.data, &args.queries.table.data,
                                        &args.keys.table.data, &args.tickets};
  for (const TensorRef* tensor :
       {&args.q, &args.k.rows, &args.k.page_table, &args.v.rows, &args.v.page_table, &args.o, &args.stats, &args.max,
        &args.sum_exp, &args.scale, &args.bias, &args.sink, &args.block_mask, &args.dropout.mask, &args.dropout.scale,
        &args.dropout.dump, &args.queries.ragged, &args.keys.ragged}) {
    addresses.push_back(&tensor->data);
    addresses.push_back(&tensor->offsets.data);
  }
  return addresses;
}

std::vector<Dim3> workgroups_for(const Sample& sample, const Dim3& grid) {
  std::set<Dim3> workgroups;
  for (const RowRange& rows : sample) {
    for (int64_t tile = rows.begin / kQueryTile; tile * kQueryTile < rows.end && tile < grid[0]; ++tile) {
      workgroups.insert(
          {static_cast<uint32_t>(tile), static_cast<uint32_t>(rows.head), static_cast<uint32_t>(rows.batch)});
    }
  }
  return {workgroups.begin(), workgroups.end()};
}

}  // namespace

Call prepare_call(const Problem& problem, const Dispatch& dispatch) {
  const Arguments arguments{
      .q = tensor_at(problem, Port::Q),
      .k = cache_at(problem, Port::K, Port::PageTableK, problem.k_heads),
      .v = cache_at(problem, Port::V, Port::PageTableV, problem.v_heads),
      .o = tensor_at(problem, Port::O),
      .stats = tensor_at(problem, Port::Stats),
      .max = tensor_at(problem, Port::Max),
      .sum_exp = tensor_at(problem, Port::SumExp),
      .scale = tensor_at(problem, Port::Scale),
      .bias = tensor_at(problem, Port::Bias),
      .sink = tensor_at(problem, Port::Sink),
      .block_mask = tensor_at(problem, Port::BlockMask),
      .dropout = dropout_of(problem),
      .queries = lengths_of(problem, Port::SeqLenQ, {Port::SumExp, Port::Max, Port::Stats, Port::O, Port::Q},
                            problem.max_queries),
      .keys = lengths_of(problem, Port::SeqLenKv, {Port::V, Port::K}, problem.max_keys),
      .heads = static_cast<int32_t>(problem.q_heads),
      .qk_dim = static_cast<int32_t>(problem.qk_dim),
      .v_dim = static_cast<int32_t>(problem.v_dim),
      .left_bound = bound_of(dispatch.band.left),
      .right_bound = bound_of(dispatch.band.right),
      .bottom_right = dispatch.band.diagonal == Diagonal::BottomRight,
      .scale_value = problem.has(Port::Scale) ? 0 : dispatch.scale,
      .softcap = problem.attributes().softcap.value_or(0),
      .alibi = problem.attributes().alibi_mask,
  };
  const auto query_tiles = static_cast<uint32_t>((problem.max_queries + kQueryTile - 1) / kQueryTile);
  return {arguments, {query_tiles, static_cast<uint32_t>(problem.q_heads), static_cast<uint32_t>(problem.batches)}};
}

Launch to_launch(const Problem& problem, const Call& call, const Sample& sample) {
  const Arguments& args = call.arguments;
  Launch launch{
      .grid = call.grid,
      .block = {kWaves * kWaveSize, 1, 1},
      .dynamic_lds_bytes =
          static_cast<uint32_t>(lds_elements(args.qk_dim, args.v_dim) * size_of(problem.layout(Port::Q).type)),
      .workgroups = workgroups_for(sample, call.grid),
  };
  ArgumentBlock block(launch);
  block.set(0, args);
  for (const Address* address : addresses_in(args)) {
    const size_t position = reinterpret_cast<const char*>(address) - reinterpret_cast<const char*>(&args);
    if (*address != 0) block.point(position, buffer_of(problem, *address));
  }
  return launch;
}

}  // namespace attest::builtin
