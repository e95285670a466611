#include "attest/reference/graph_rules.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "attest/reference/support/error.hpp"

namespace attest {
namespace {

constexpr int64_t kMaxExtent = INT32_MAX;
constexpr int64_t kMaxAlignment = int64_t{1} << 30;

[[noreturn]] void reject(int rule, Port port, const std::string& cause) {
  throw InvalidGraph(rule, std::string(name_of(port)), cause);
}

void check_tensor(const Tensor& tensor, const std::string& field) {
  const auto reject_tensor = [&](int rule, const std::string& cause) { throw InvalidGraph(rule, field, cause); };
  if (tensor.dims.empty() || tensor.dims.size() > 4)
    reject_tensor(0, fmt::format("rank {} is not 1 to 4", tensor.dims.size()));
  if (tensor.strides.size() != tensor.dims.size()) {
    reject_tensor(0, fmt::format("{} strides for {} dims", tensor.strides.size(), tensor.dims.size()));
  }
  for (const int64_t extent : tensor.dims) {
    if (extent < 1) reject_tensor(0, fmt::format("dim {} is below 1", extent));
    if (extent > kMaxExtent)
      throw Unsupported(fmt::format("{}: dim {} is above the limit of {}", field, extent, kMaxExtent));
  }
  for (const int64_t stride : tensor.strides) {
    if (stride < 0) reject_tensor(tensor.ragged_offset ? 21 : 0, fmt::format("stride {} is negative", stride));
  }
  if (tensor.alignment < 1) reject_tensor(26, fmt::format("alignment {} is below 1", tensor.alignment));
  if (tensor.alignment > kMaxAlignment) throw Unsupported(field + ": alignment is above the limit of 1 GiB");
  if (tensor.ragged_multiplier < 1)
    reject_tensor(16, fmt::format("multiplier {} is below 1", tensor.ragged_multiplier));
  if (tensor.ragged_multiplier != 1 && !tensor.ragged_offset) reject_tensor(16, "a multiplier without a ragged offset");
  if (tensor.spare_rows < 0 || (tensor.spare_rows > 0 && !tensor.ragged_offset)) {
    reject_tensor(19, fmt::format("{} spare rows; only a ragged tensor can have any", tensor.spare_rows));
  }
  if (tensor.baked_value && tensor.runtime_scalar) reject_tensor(0, "both a baked value and a run-time one");
  if ((tensor.baked_value || tensor.runtime_scalar) && shape_of(tensor) != Index4{1, 1, 1, 1}) {
    reject_tensor(0, "only a scalar can be passed by value");
  }
}

const Tensor& checked_tensor(const Graph& graph, Uid uid, const std::string& field) {
  const Tensor* tensor = graph.find(uid);
  if (tensor == nullptr) throw InvalidGraph(0, field, fmt::format("no tensor has uid {}", uid));
  check_tensor(*tensor, field);
  return *tensor;
}

std::optional<Uid> lengths_uid(const Graph& graph, Port lengths) {
  return graph.uid_at(graph.lengths_in_use(lengths).value_or(lengths));
}

// Rule 37.
void check_alias(const Graph& graph, Port port, const Tensor& view) {
  const auto holds_data = [&](Port each) {
    const Tensor& tensor = *graph.find(each);
    return role_of(each, graph.direction) == Role::Input && !facts_of(each).holds_integers() && !tensor.baked_value &&
           !tensor.runtime_scalar && each != Port::Scale && each != Port::O && each != Port::Stats;
  };
  if (!holds_data(port)) reject(37, port, "this port cannot be a view");
  const Tensor* owner = graph.find(view.alias->of);
  const auto is_owner = [&](Port each) { return graph.uid_at(each) == view.alias->of && holds_data(each); };
  if (owner == nullptr || std::ranges::none_of(all_ports(), is_owner)) {
    reject(37, port, fmt::format("it is a view of uid {}, which is no input that can have one", view.alias->of));
  }
  if (owner->alias) reject(37, port, "it is a view of a view");
  if (owner->type != view.type) {
    reject(37, port, fmt::format("it is {}, and a view of {}", name_of(view.type), name_of(owner->type)));
  }
  if (view.alias->byte_offset < 0 || view.alias->byte_offset % size_of(view.type) != 0) {
    reject(37, port, fmt::format("byte offset {} is not that of an element", view.alias->byte_offset));
  }
}

void check_sharing(const Graph& graph, Port port) {
  for (const Port other : all_ports()) {
    if (other == port || graph.uid_at(other) != graph.uid_at(port)) continue;
    if (role_of(port, graph.direction) == Role::Output) {
      reject(32, port, fmt::format("an output shares its tensor with {}", name_of(other)));
    }
    const auto ours = length_port_of(port);
    const auto theirs = length_port_of(other);
    if (ours && theirs && lengths_uid(graph, *ours) != lengths_uid(graph, *theirs)) {
      reject(18, port, fmt::format("shares its tensor with {}, which has other lengths", name_of(other)));
    }
  }
}

void check_port(const Graph& graph, Port port) {
  const std::string field(name_of(port));
  const Role role = role_of(port, graph.direction);
  if (role == Role::Absent) reject(27, port, "not a port of this direction");
  const Tensor& tensor = checked_tensor(graph, *graph.uid_at(port), field);
  if (role == Role::Output && (tensor.baked_value || tensor.runtime_scalar))
    reject(0, port, "an output passed by value");
  check_sharing(graph, port);
  if (tensor.alias) check_alias(graph, port, tensor);
  if (!tensor.ragged_offset) return;

  const bool is_table = facts_of(port).elements == Elements::PageNumbers;
  if ((!length_port_of(port) && !is_table) || graph.page_table_of(port)) {
    throw Unsupported(field + ": attest does not handle a ragged offset on this tensor (rule 22)");
  }
  if (checked_tensor(graph, *tensor.ragged_offset, field + ".ragged_offset").ragged_offset) {
    reject(21, port, "its offset table is itself ragged");
  }
}

void need(const Graph& graph, int rule, Port port, Port companion) {
  if (graph.has(port) && !graph.has(companion)) reject(rule, port, fmt::format("needs {}", name_of(companion)));
}

void check_lengths(const Graph& graph) {
  using enum Port;
  for (const Port sums : {CuSeqLenQ, CuSeqLenKv}) {
    const Port lengths = *facts_of(sums).serves;
    if (graph.has(sums) && graph.has(lengths))
      reject(39, sums, fmt::format("given together with {}", name_of(lengths)));
  }
  const auto need_lengths = [&](int rule, std::optional<Port> port, Port lengths) {
    if (port && !graph.lengths_in_use(lengths)) need(graph, rule, *port, lengths);
  };
  const bool paged = graph.has(PageTableK) || graph.has(PageTableV);
  for (const Port table : {PageTableK, PageTableV}) {
    need_lengths(23, table, SeqLenQ);
    need_lengths(23, table, SeqLenKv);
  }
  need_lengths(6, graph.lengths_in_use(SeqLenQ), SeqLenKv);
  const bool ragged_forward = graph.direction == Direction::Forward && graph.find(Q)->ragged_offset;
  if (!ragged_forward) need_lengths(6, graph.lengths_in_use(SeqLenKv), SeqLenQ);
  if (graph.attributes.padding_mask && !graph.lengths_in_use(SeqLenKv)) {
    throw InvalidGraph(6, "padding_mask", "set without seq_len_q and seq_len_kv");
  }
  if (const auto& maximum = graph.attributes.max_seq_len_kv) {
    if (!paged) throw InvalidGraph(24, "max_seq_len_kv", "set without a page table");
    if (*maximum < 1) throw InvalidGraph(24, "max_seq_len_kv", fmt::format("{} is below 1", *maximum));
  }
}

void check_dropout(const Graph& graph) {
  const auto& probability = graph.attributes.dropout_probability;
  const bool seeded = probability.value_or(0) != 0;
  if (probability && !(*probability >= 0 && *probability < 1)) {
    throw InvalidGraph(13, "dropout_probability", fmt::format("{} is outside [0, 1)", *probability));
  }
  if (seeded && graph.has(Port::DropoutMask)) reject(13, Port::DropoutMask, "given together with dropout_probability");
  if (seeded && !(graph.has(Port::Seed) && graph.has(Port::Offset))) {
    throw InvalidGraph(13, "dropout_probability", "needs seed and offset");
  }
  for (const Port port : {Port::Seed, Port::Offset, Port::RngDump}) {
    if (graph.has(port) && !probability) reject(13, port, "needs dropout_probability");
  }
  if (graph.direction == Direction::Forward) {
    need(graph, 13, Port::DropoutMask, Port::DropoutScale);
    need(graph, 13, Port::DropoutScale, Port::DropoutMask);
  }
  if (is_quantised(graph.find(Port::Q)->type) && (seeded || graph.has(Port::DropoutMask)))
    reject(14, Port::Q, "fp8 has no dropout");
}

void check_scores(const Graph& graph) {
  const Attributes& attributes = graph.attributes;
  if (attributes.scale && graph.has(Port::Scale)) reject(2, Port::Scale, "given together with attn_scale_value");
  if (!std::isfinite(attributes.scale.value_or(1))) throw InvalidGraph(2, "attn_scale_value", "not finite");
  if (attributes.softcap && !(std::isfinite(*attributes.softcap) && *attributes.softcap > 0)) {
    throw InvalidGraph(11, "attest_softcap", fmt::format("{} is not a finite positive number", *attributes.softcap));
  }
  const Band band = band_of(attributes);
  if (attributes.alibi_mask && (band.diagonal != Diagonal::TopLeft || band.right != 0)) {
    throw InvalidGraph(10, "alibi_mask", "needs a top-left band with right bound 0, not " + describe(band));
  }
}

}  // namespace

Index4 shape_of(const Tensor& tensor) {
  Index4 shape{1, 1, 1, 1};
  std::copy_backward(tensor.dims.begin(), tensor.dims.end(), shape.end());
  return shape;
}

void check_structure(const Graph& graph) {
  using enum Port;
  const bool backward = graph.direction == Direction::Backward;
  for (const Port port : {Q, K, V, O}) {
    if (!graph.has(port)) reject(backward ? 27 : 0, port, "this port is required");
  }
  for (const Port port : {DO, Stats, DQ, DK, DV}) {
    if (backward && !graph.has(port)) reject(27, port, "this port is required");
  }
  for (const Port port : all_ports()) {
    if (graph.has(port)) check_port(graph, port);
  }
  for (const Port port : {Q, K, V}) {
    if (graph.find(port)->dims.size() != 4) reject(0, port, "dims must be [B,H,S,D]");
  }
  if (!backward && graph.attributes.generate_stats.value_or(graph.has(Stats)) != graph.has(Stats)) {
    throw InvalidGraph(7, "generate_stats",
                       graph.has(Stats) ? "false, yet stats is given" : "true, yet stats is missing");
  }
  check_scores(graph);
  check_lengths(graph);
  check_dropout(graph);
  for (const Port port : all_ports()) {
    if (const auto companion = facts_of(port).needs) need(graph, facts_of(port).rule, port, *companion);
  }
  if (graph.has(ScaleS) && !is_fp8(graph.find(Q)->type)) reject(14, ScaleS, "needs an fp8 Q");
}

}  // namespace attest
