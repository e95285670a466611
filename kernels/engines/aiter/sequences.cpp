#include "attest/kernels/engines/aiter/sequences.hpp"

#include <fmt/format.h>

#include <numeric>

#include "attest/reference/tensor_data.hpp"

namespace attest::aiter {
namespace {

Refusal check_order(const Layout& layout, Port port, const std::vector<int64_t>& starts) {
  for (int64_t batch = 1; batch < layout.shape[0]; ++batch) {
    if (starts[batch] >= starts[batch - 1]) continue;
    return Decline{"ragged", fmt::format("{} batch {} starts at row {}, before batch {}: offsets must be cumulative",
                                         name_of(port), batch, starts[batch], batch - 1)};
  }
  if (starts.back() <= kMaxInt) return {};
  return Decline{"size_limit", fmt::format("{} has {} rows, which do not fit an int", name_of(port), starts.back())};
}

Refusal check_same_rows(const Problem& problem, Port port, Port first, const std::vector<int64_t>& expected) {
  const std::vector<int64_t> starts = sequence_starts(problem.layout(port));
  for (int64_t batch = 0; batch < problem.batches; ++batch) {
    if (starts[batch] == expected[batch]) continue;
    return Decline{"ragged", fmt::format("{} batch {} starts at row {}, and that of {} at {}", name_of(port), batch,
                                         starts[batch], name_of(first), expected[batch])};
  }
  return {};
}

Refusal check_storage(const Problem& problem, std::span<const Port> ports) {
  const bool grouped = is_grouped(problem);
  for (const Port port : ports) {
    if (!problem.has(port) || (problem.layout(port).storage == Storage::Ragged) == grouped) continue;
    return Decline{"ragged", fmt::format("{} has {} ragged_offset: either every tensor is ragged or none is",
                                         name_of(port), grouped ? "no" : "a")};
  }
  if (!grouped) return {};
  const Layout& first = problem.layout(ports.front());
  const std::vector<int64_t> starts = sequence_starts(first);
  if (Refusal refusal = check_order(first, ports.front(), starts)) return refusal;
  for (const Port port : ports.subspan(1)) {
    if (!problem.has(port)) continue;
    if (Refusal refusal = check_same_rows(problem, port, ports.front(), starts)) return refusal;
  }
  return {};
}

}  // namespace

std::vector<int64_t> sequence_starts(const Layout& layout) {
  std::vector<int64_t> starts;
  starts.reserve(layout.shape[0] + 1);
  int64_t end = 0;
  for (int64_t batch = 0; batch < layout.shape[0]; ++batch) {
    starts.push_back(layout.live_rows(batch) == 0 ? end : layout.origins[batch] / layout.strides[2]);
    end = starts.back() + layout.live_rows(batch);
  }
  starts.push_back(end);
  return starts;
}

int64_t launcher_length(const Layout& layout) {
  return layout.storage == Storage::Ragged ? sequence_starts(layout).back() : layout.shape[2];
}

Refusal check_sides(const Problem& problem, std::span<const Port> query_side, std::span<const Port> key_side) {
  if (Refusal refusal = check_sizes(problem)) return refusal;
  for (const std::span<const Port> side : {query_side, key_side}) {
    if (Refusal refusal = check_storage(problem, side)) return refusal;
    if (Refusal refusal = check_columns(problem, side)) return refusal;
  }
  return {};
}

Decline decline_mode(const Problem& problem) {
  return {"ragged", fmt::format("q is {}: no such kernel at Dqk {} and Dv {}", is_grouped(problem) ? "ragged" : "dense",
                                problem.qk_dim, problem.v_dim)};
}

std::set<std::pair<int64_t, int64_t>> sampled_heads(const Problem& problem, const Sample& sample) {
  std::set<std::pair<int64_t, int64_t>> heads;
  for (const RowRange& range : sample) heads.emplace(range.batch, range.head);
  for (int64_t batch = 0; batch < problem.batches && sample.empty(); ++batch) {
    for (int64_t head = 0; head < problem.q_heads; ++head) heads.emplace(batch, head);
  }
  return heads;
}

std::set<std::pair<int64_t, int64_t>> sampled_kv_heads(const Problem& problem, const Sample& sample) {
  std::set<std::pair<int64_t, int64_t>> heads;
  for (const auto& [batch, head] : sampled_heads(problem, sample)) heads.emplace(batch, problem.k_head_of(head));
  return heads;
}

const SparseBuffer& scratch_named(const Plan& plan, std::string_view name) {
  return std::ranges::find(plan.scratch, name, &Scratch::name)->bytes;
}

bool has_rows(const std::vector<int64_t>& lengths) { return std::ranges::max(lengths) > 0; }

void fill_rows(const Problem& problem, Port port, const Sample& sample, double value, TensorData& data) {
  const Layout& layout = problem.layout(port);
  const std::vector<double> values(layout.shape[3], value);
  for (const auto& [batch, head] : sampled_heads(problem, sample)) {
    for (int64_t row = 0; row < layout.stored_rows(batch); ++row) {
      write_row(layout, data.at(layout.uid), batch, head / (problem.q_heads / layout.shape[1]), row, values);
    }
  }
}

BufferId add_scratch(Plan& plan, Scratch scratch) {
  plan.scratch.push_back(std::move(scratch));
  return BufferId::scratch(plan.scratch.size() - 1);
}

BufferId add_int_table(Plan& plan, const std::string& name, std::span<const int64_t> values) {
  SparseBuffer bytes(values.size() * sizeof(int32_t));
  for (size_t at = 0; at < values.size(); ++at) write_bits(bytes, DataType::Int32, at, values[at]);
  return add_scratch(plan, {name, std::move(bytes), false});
}

SideTables add_side_tables(Plan& plan, const Problem& problem, Port port) {
  if (!is_grouped(problem)) return {};
  const std::vector<int64_t>& lengths = port == Port::Q ? problem.queries : problem.keys;
  return {add_int_table(plan, fmt::format("cu_seqlen_{}", name_of(port)), running_sums(lengths)),
          add_int_table(plan, fmt::format("seqstart_{}", name_of(port)), sequence_starts(problem.layout(port)))};
}

void add_group_features(bool grouped, KernelProfile& profile) {
  profile.required.set(Feature::RaggedQ, grouped);
  profile.required.set(Feature::RaggedKv, grouped);
}

}  // namespace attest::aiter
