#include "attest/reference/cases/blueprint_of.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "attest/reference/graph_rules.hpp"

namespace attest {
namespace {

constexpr int64_t kMostIdlePages = 64;

// The tensor whose offsets stand for those of its side, if that is ragged.
std::optional<Port> ragged_port(const Problem& problem, Port lengths) {
  for (const Port port : all_ports()) {
    if (problem.has(port) && length_port_of(port) == lengths && problem.layout(port).storage == Storage::Ragged) {
      return port;
    }
  }
  return std::nullopt;
}

// Offsets that pass 32 bits are INT64 unasked, beside INT32 ones for the other tensors of their side.
bool has_only_wide_offsets(const Problem& problem, Port lengths) {
  return std::ranges::all_of(all_ports(), [&](Port port) {
    if (!problem.has(port) || length_port_of(port) != lengths) return true;
    const std::optional<Uid>& offsets = problem.tensor(port).ragged_offset;
    return !offsets || problem.graph().find(*offsets)->type == DataType::Int64;
  });
}

Packing packing_of(const Problem& problem, Port lengths) {
  const auto port = ragged_port(problem, lengths);
  if (!port) return {};
  const Layout& layout = problem.layout(*port);
  const Tensor& tensor = problem.tensor(*port);
  const auto first_row = [&](int64_t batch) { return layout.origins[batch] / std::max<int64_t>(tensor.strides[2], 1); };
  const auto end_row = [&](int64_t batch) { return first_row(batch) + layout.live_rows(batch); };

  std::vector<int64_t> order(problem.batches);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int64_t batch) { return std::tuple(first_row(batch), end_row(batch), batch); });
  Packing packing{.with_lengths = problem.graph().lengths_in_use(lengths).has_value(),
                  .row_offsets = tensor.ragged_multiplier != 1,
                  .wide_offsets = has_only_wide_offsets(problem, lengths),
                  .first_row = first_row(order.front()),
                  .shuffled = !std::ranges::is_sorted(order),
                  .spare_rows = tensor.spare_rows};
  std::vector<int64_t> gaps(problem.batches);
  for (size_t next = 1; next < order.size(); ++next) {
    packing.gap = gaps[order[next - 1]] = first_row(order[next]) - end_row(order[next - 1]);
  }
  const int64_t end = problem.spec.integers.at(*tensor.ragged_offset).back() * tensor.ragged_multiplier;
  if (end >= 0)
    packing.gap = std::max<int64_t>(end / std::max<int64_t>(tensor.strides[2], 1) - end_row(order.back()), 0);
  gaps[order.back()] = packing.gap;
  if (std::ranges::count(gaps, packing.gap) != problem.batches) packing.gaps = std::move(gaps);
  if (packing.shuffled) packing.order = std::move(order);
  return packing;
}

// The extents from which build_case works out a tensor's strides.
Index4 extents_of(const Problem& problem, Port port) {
  const Layout& layout = problem.layout(port);
  if (layout.storage == Storage::Paged) return shape_of(problem.tensor(port));
  const auto lengths = length_port_of(port);
  if (layout.storage == Storage::Dense || !lengths) return layout.shape;
  const Packing packing = packing_of(problem, *lengths);
  int64_t rows = packing.first_row;
  for (int64_t batch = 0; batch < problem.batches; ++batch) {
    rows += layout.live_rows(batch) + (packing.gaps.empty() ? packing.gap : packing.gaps[batch]);
  }
  return {1, layout.shape[1], std::max<int64_t>(rows, 1), layout.shape[3]};
}

std::optional<Paging> paging_of(const Problem& problem, Port port) {
  const Layout& layout = problem.layout(port);
  if (layout.storage != Storage::Paged) return std::nullopt;
  std::vector<int64_t> order;
  for (const std::vector<int64_t>& pages : layout.pages) order.insert(order.end(), pages.begin(), pages.end());
  Paging paging{.page_size = layout.page_size, .first_page = order.empty() ? 0 : std::ranges::min(order)};
  paging.spare_pages = std::max<int64_t>(problem.tensor(port).dims[0] - paging.first_page - std::ssize(order), 0);
  // With no page in use, nothing says where in a huge cache they would lie.
  if (order.empty()) paging.spare_pages = std::min(paging.spare_pages, kMostIdlePages);
  for (int64_t at = 0; at < std::ssize(order); ++at) {
    order[at] -= paging.first_page;
    paging.shuffled = paging.shuffled || order[at] != at;
  }
  if (paging.shuffled) paging.order = std::move(order);
  return paging;
}

void add_tensors(const Problem& problem, Blueprint& blueprint) {
  std::set<Uid> taken;
  for (const Port port : all_ports()) {
    if (!problem.has(port)) continue;
    const Tensor& tensor = problem.tensor(port);
    if (taken.insert(tensor.uid).second) blueprint.uids[port] = tensor.uid;
    if (const Arrangement arrangement = arrangement_of(problem, port);
        arrangement != Arrangement() || problem.layout(port).storage == Storage::Ragged) {
      blueprint.arrangements[port] = arrangement;
    }
    const bool has_recipe = problem.spec.recipes.contains(tensor.uid) || tensor.baked_value;
    if (has_recipe && port != Port::Scale) blueprint.recipes[port] = problem.recipe(port);
  }
  const auto is_usual = [](const auto& entry) { return entry.second == static_cast<Uid>(entry.first); };
  if (std::ranges::all_of(blueprint.uids, is_usual)) blueprint.uids.clear();
}

void add_score_tensors(const Problem& problem, Blueprint& blueprint) {
  const auto broadcasts = [&](Port port, size_t axis) { return problem.layout(port).shape[axis] == 1; };
  if (problem.has(Port::Bias)) {
    blueprint.bias_type = problem.layout(Port::Bias).type;
    for (size_t axis = 0; axis < 4; ++axis) blueprint.bias_broadcast[axis] = broadcasts(Port::Bias, axis);
  }
  if (problem.has(Port::DropoutMask)) {
    blueprint.dropout_broadcast = {broadcasts(Port::DropoutMask, 0), broadcasts(Port::DropoutMask, 1)};
  }
  if (problem.has(Port::Sink)) blueprint.sink_type = problem.layout(Port::Sink).type;
  if (problem.has(Port::Scale)) {
    blueprint.attributes.scale = static_cast<float>(problem.scale);
    blueprint.baked_scale = problem.tensor(Port::Scale).baked_value.has_value();
  }
}

void add_encodings(const Problem& problem, Blueprint& blueprint) {
  for (const Port operand : kOperands) {
    Encoding encoding{problem.layout(operand).type};
    if (const Port port = descale_of(operand); problem.has(port)) {
      const Layout& descale = problem.layout(port);
      encoding.descale_type = descale.type;
      if (descale.storage == Storage::Paged || descale.shape[2] > 1) encoding.block_rows = descale.block[2];
      if (descale.shape[3] > 1) encoding.block_columns = descale.block[3];
      // Only a block of rows keeps Q's heads apart, though it holds them all.
      if (operand == Port::Q && descale.shape[2] * descale.shape[3] == 1 && descale.shape[1] > problem.k_heads)
        encoding.block_rows = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(problem.max_queries)));
      const bool is_coarse = encoding.block_rows == 0 && encoding.block_columns == 0;
      if (is_coarse && descale.shape[0] * descale.shape[1] > 1) blueprint.per_head_descale = true;
    } else if (blueprint.features.has(Feature::Descale)) {
      encoding.descale_type.reset();
    }
    if (encoding != Encoding{blueprint.type}) blueprint.encodings[operand] = encoding;
  }
  if (problem.layout(Port::V).start > 0) blueprint.sharing = Sharing::Fused;
}

}  // namespace

Arrangement arrangement_of(const Problem& problem, Port port) {
  using enum AxisOrder;
  const Tensor& tensor = problem.tensor(port);
  const bool ragged = problem.layout(port).storage == Storage::Ragged;
  const Index4 extents = extents_of(problem, port);
  Arrangement best{.alignment = tensor.alignment};
  if (tensor.strides.size() != 4 || (ragged && !length_port_of(port))) return best;
  int least = INT32_MAX;
  for (const AxisOrder order : ragged ? std::vector{BSHD, BHSD} : std::vector{BHSD, BSHD, SBHD, HBSD, BHDS}) {
    Arrangement arrangement{order, {}, tensor.alignment};
    int64_t next = 1;
    int oddness = 0;
    for (const size_t axis : axes_of(order)) {
      if (ragged && axis == 0) continue;
      const int64_t padding = arrangement.padding[axis] = tensor.strides[axis] - next;
      oddness += padding < 0 ? 4 : padding > 0 ? 1 : 0;
      if (__builtin_mul_overflow(tensor.strides[axis], extents[axis], &next)) next = 0;
    }
    if (oddness < least) std::tie(least, best) = std::pair(oddness, arrangement);
  }
  return best;
}

Blueprint blueprint_of(const Problem& problem) {
  const Case& spec = problem.spec;
  Blueprint blueprint{.features = features_of(problem),
                      .type = problem.layout(Port::Q).type,
                      .batches = problem.batches,
                      .q_heads = problem.q_heads,
                      .k_heads = problem.k_heads,
                      .v_heads = problem.v_heads,
                      .max_queries = problem.max_queries,
                      .max_keys = problem.max_keys,
                      .qk_dim = problem.qk_dim,
                      .v_dim = problem.v_dim,
                      .queries = problem.queries,
                      .keys = problem.keys,
                      .attributes = problem.attributes(),
                      .q_packing = packing_of(problem, Port::SeqLenQ),
                      .kv_packing = packing_of(problem, Port::SeqLenKv),
                      .seed = spec.seed,
                      .options = spec.options,
                      .placement = spec.placement};
  if (const DataType output = problem.layout(Port::O).type; output != blueprint.type) blueprint.output_type = output;
  blueprint.attributes.max_seq_len_kv.reset();
  if (blueprint.features.has(Feature::Paged)) {
    blueprint.k_paging = paging_of(problem, Port::K);
    blueprint.v_paging = paging_of(problem, Port::V);
    blueprint.shared_table = spec.graph.uid_at(Port::PageTableK) == spec.graph.uid_at(Port::PageTableV);
  }
  add_tensors(problem, blueprint);
  add_score_tensors(problem, blueprint);
  add_encodings(problem, blueprint);
  return blueprint;
}

}  // namespace attest
