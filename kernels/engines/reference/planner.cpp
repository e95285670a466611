#include "attest/kernels/engines/reference/planner.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "attest/kernels/gpu/workspace.hpp"
#include "attest/reference/graph_rules.hpp"
#include "attest/reference/support/arithmetic.hpp"
#include "attest/reference/support/error.hpp"

namespace attest::reference {
namespace {

double product_of(const Index4& extents) { return 1.0 * extents[0] * extents[1] * extents[2] * extents[3]; }

// HIP counts the threads of a launch in 32 bits.
uint32_t checked_workgroups(double count) {
  constexpr uint32_t kLimit = UINT32_MAX / hip::kThreads;
  if (count > kLimit) {
    throw Unsupported(fmt::format("the reference would need {:.3g} workgroups, above the limit of {}", count, kLimit));
  }
  return static_cast<uint32_t>(count);
}

SparseBuffer table_of_lengths(const Problem& problem) {
  std::vector<hip::Lengths> table(problem.batches);
  for (size_t batch = 0; batch < table.size(); ++batch) {
    table[batch] = {static_cast<int>(problem.queries[batch]), static_cast<int>(problem.keys[batch])};
  }
  SparseBuffer bytes(table.size() * sizeof(hip::Lengths));
  bytes.write(0, std::as_bytes(std::span(table)));
  return bytes;
}

// The narrowest type that holds every operand exactly. Both 16-bit formats hold every type of a byte.
DataType tile_type_for(const Problem& problem) {
  if (features_of(problem).has(Feature::BlockDescale)) return DataType::Double;
  std::set<DataType> types;
  for (const Port port : {Port::Q, Port::K, Port::V, Port::DO}) {
    if (problem.has(port) && size_of(problem.layout(port).type) > 1) types.insert(problem.layout(port).type);
  }
  if (types.empty()) return DataType::Half;
  return types.size() == 1 && size_of(*types.begin()) == 2 ? *types.begin() : DataType::Double;
}

}  // namespace

int64_t longest(const std::vector<int64_t>& lengths) {
  return std::max<int64_t>(1, *std::max_element(lengths.begin(), lengths.end()));
}

Planner::Planner(const Problem& problem, const Sample& sample, std::shared_ptr<const CodeObject> code, int wave_size)
    : problem_(problem),
      sample_(sample),
      code_(std::move(code)),
      tile_type_(tile_type_for(problem)),
      tiling_{wave_size, size_of(tile_type_)},
      per_query_{problem.batches, problem.q_heads, longest(problem.queries), 1} {
  plan_.scratch.push_back({"lengths", table_of_lengths(problem), false});
}

// A sample cannot give the outputs that depend on every row.
bool Planner::wants(Port port) const { return problem_.has(port) && (sample_.empty() || length_port_of(port)); }

Array Planner::new_array(const std::string& name, const Index4& shape) {
  const double bytes = product_of(shape) * sizeof(double);
  if (bytes > static_cast<double>(SparseBuffer::kMaxSize)) {
    throw Unsupported(
        fmt::format("the reference would need {:.3g} bytes for {}, above the limit of 1 TiB", bytes, name));
  }
  plan_.scratch.push_back(gpu::workspace(name, SparseBuffer(static_cast<uint64_t>(bytes), 0)));
  return {BufferId::scratch(plan_.scratch.size() - 1), shape};
}

Array Planner::new_result(Port port) {
  const Layout& layout = problem_.layout(port);
  Index4 shape = layout.shape;
  if (!layout.lengths.empty()) shape[2] = longest(layout.lengths);
  return new_array(std::string(name_of(port)), shape);
}

hip::Grid Planner::grid_of(const Work& work) const {
  return {static_cast<uint32_t>(divide_up(work.rows, tiling_.owned_rows())), static_cast<uint32_t>(work.heads)};
}

std::vector<Dim3> Planner::sampled_workgroups(const Work& work, const Dim3& grid) const {
  const int64_t tiles = grid_of(work).tiles;
  std::set<Dim3> workgroups;
  for (const RowRange& range : sample_) {
    const int64_t head = range.batch * work.heads + range.head / (problem_.q_heads / work.heads);
    const int64_t begin = problem_.is_backward() ? 0 : range.begin / tiling_.owned_rows();
    const int64_t end = problem_.is_backward() ? tiles : std::min(tiles, divide_up(range.end, tiling_.owned_rows()));
    for (int64_t tile = begin; tile < end; ++tile) {
      for (uint32_t y = 0; y < grid[1]; ++y)
        workgroups.insert({static_cast<uint32_t>((head + 1) * tiles - 1 - tile), y, 0});
    }
  }
  return {workgroups.begin(), workgroups.end()};
}

void Planner::add(const std::string& kernel, Launch launch, const Work& work) {
  launch.code = code_;
  launch.symbol = work.lds_bytes == 0 ? kernel : fmt::format("{}_{}", kernel, name_of(tile_type_));
  launch.grid = {checked_workgroups(1.0 * work.batches * work.heads * grid_of(work).tiles),
                 static_cast<uint32_t>(divide_up(work.columns, tiling_.columns())), 1};
  launch.dynamic_lds_bytes = work.lds_bytes;
  launch.workgroups = sampled_workgroups(work, launch.grid);
  plan_.launches.push_back(std::move(launch));
}

void Planner::add_fold(const Box& source, const Box& target, int axis, hip::Fold fold) {
  Call<hip::FoldArguments> call(problem_);
  hip::FoldArguments& args = call.args;
  const auto bind = [&](const Box& box, hip::Address& address, hip::int64_t* strides) {
    const Index4 bytes = box.array.byte_strides();
    std::copy(bytes.begin(), bytes.end(), strides);
    call.point(address, box.array.buffer,
               std::inner_product(bytes.begin(), bytes.end(), box.origin.begin(), int64_t{0}));
  };
  bind(source, args.source, args.source_strides);
  bind(target, args.target, args.target_strides);
  std::copy(target.extents.begin(), target.extents.end(), args.extents);
  args.count = source.extents[axis] / target.extents[axis];
  args.step = args.source_strides[axis];
  args.fold = fold;
  Launch& launch = plan_.launches.emplace_back(call.launch());
  launch.code = code_;
  launch.symbol = "fold_axis";
  launch.grid[0] = checked_workgroups((product_of(target.extents) - 1) / hip::kThreads + 1);
}

void Planner::fold_in_place(Box& box, std::initializer_list<int> axes, hip::Fold fold) {
  for (const int axis : axes) {
    const Box source = box;
    box.extents[axis] = 1;
    add_fold(source, box, axis, fold);
  }
}

void Planner::accumulate(const Box& source, const Box& target) { add_fold(source, target, 0, hip::Fold::Accumulate); }

void Planner::store(const Array& values, Port port, double pad_value) {
  if (!wants(port)) return;
  const Layout& layout = problem_.layout(port);
  Call<hip::StoreArguments> call(problem_);
  hip::StoreArguments& args = call.args;
  call.bind(args.values, values);
  call.bind(args.target, port);
  args.factor.otherwise = port == Port::DQ || port == Port::DK ? problem_.scale : 1;
  if (port == Port::O) call.bind(args.factor, Port::ScaleO);
  if (const auto side = length_port_of(port)) {
    call.point(args.lengths, lengths(), side == Port::SeqLenKv ? offsetof(hip::Lengths, keys) : 0);
  }
  args.columns = static_cast<int>(layout.shape[3]);
  args.dense_rows = layout.storage == Storage::Dense ? static_cast<int>(layout.shape[2]) : 0;
  args.pad_value = pad_value;
  launch("store_result", call,
         {layout.shape[0], layout.shape[1], args.dense_rows > 0 ? args.dense_rows : values.shape[2]});
}

}  // namespace attest::reference
