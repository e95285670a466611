#include "attest/reference/graph_rules.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "attest/reference/support/arithmetic.hpp"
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

void check_sharing(const Graph& graph, Port port) {
  for (const Port other : all_ports()) {
    if (other == port || graph.uid_at(other) != graph.uid_at(port)) continue;
    if (role_of(port, graph.direction) == Role::Output) {
      reject(32, port, fmt::format("an output shares its tensor with {}", name_of(other)));
    }
    const auto ours = length_port_of(port);
    const auto theirs = length_port_of(other);
    if (ours && theirs && graph.uid_at(*ours) != graph.uid_at(*theirs)) {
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
  if (!tensor.ragged_offset) return;

  const bool is_table = port == Port::PageTableK || port == Port::PageTableV;
  if ((!length_port_of(port) && !is_table) || page_table_of(graph, port)) {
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
  const bool paged = graph.has(Port::PageTableK) || graph.has(Port::PageTableV);
  for (const Port table : {Port::PageTableK, Port::PageTableV}) {
    need(graph, 23, table, Port::SeqLenQ);
    need(graph, 23, table, Port::SeqLenKv);
  }
  need(graph, 6, Port::SeqLenQ, Port::SeqLenKv);
  const bool ragged_forward = graph.direction == Direction::Forward && graph.find(Port::Q)->ragged_offset;
  if (!ragged_forward) need(graph, 6, Port::SeqLenKv, Port::SeqLenQ);
  if (graph.attributes.padding_mask && !graph.has(Port::SeqLenKv)) {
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
  if (is_fp8(graph.find(Port::Q)->type) && (seeded || graph.has(Port::DropoutMask)))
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

// Checks one port's tensor, if the port is in use.
class ShapeCheck {
 public:
  ShapeCheck(const Problem& problem, int rule, Port port)
      : tensor_(problem.graph().find(port)), rule_(rule), port_(port) {}

  const ShapeCheck& dims(const Index4& wanted) const {
    if (tensor_ != nullptr && (tensor_->dims.size() != 4 || shape_of(*tensor_) != wanted)) fail_dims("", wanted);
    return *this;
  }

  const ShapeCheck& broadcasts_to(const Index4& wanted, size_t axes = 4) const {
    for (size_t axis = 0; tensor_ != nullptr && axis < 4; ++axis) {
      const int64_t extent = shape_of(*tensor_)[axis];
      if (extent != wanted[axis] && (extent != 1 || axis >= axes)) fail_dims("a broadcast of ", wanted);
    }
    return *this;
  }

  const ShapeCheck& scalar() const { return broadcasts_to({1, 1, 1, 1}); }

  void floating() const {
    if (tensor_ != nullptr && !is_float(tensor_->type)) fail_type("a floating type");
  }

  // double is allowed wherever float is, so that references can be exchanged unrounded.
  void type(std::initializer_list<DataType> allowed) const {
    if (tensor_ == nullptr) return;
    const auto matches = [&](DataType type) {
      return type == tensor_->type || (type == DataType::Float && tensor_->type == DataType::Double);
    };
    if (std::none_of(allowed.begin(), allowed.end(), matches)) fail_type(name_of(*allowed.begin()));
  }

 private:
  void fail_dims(std::string_view relation, const Index4& wanted) const {
    reject(
        rule_, port_,
        fmt::format("dims are [{}], expected {}[{}]", fmt::join(tensor_->dims, ","), relation, fmt::join(wanted, ",")));
  }
  void fail_type(std::string_view wanted) const {
    reject(rule_, port_, fmt::format("the type is {}, expected {}", name_of(tensor_->type), wanted));
  }

  const Tensor* tensor_;
  int rule_;
  Port port_;
};

void check_main_tensors(const Problem& p) {
  const Index4 q{p.batches, p.q_heads, p.max_queries, p.qk_dim};
  const Index4 k{p.batches, p.k_heads, p.max_keys, p.qk_dim};
  const Index4 v{p.batches, p.v_heads, p.max_keys, p.v_dim};
  const Index4 o{p.batches, p.q_heads, p.max_queries, p.v_dim};
  for (const auto& [port, heads] : {std::pair{Port::K, p.k_heads}, {Port::V, p.v_heads}}) {
    if (p.q_heads % heads != 0) reject(3, port, fmt::format("{} heads do not divide Q's {}", heads, p.q_heads));
  }
  for (auto [port, dims] : {std::pair{Port::Q, q},
                            {Port::K, k},
                            {Port::V, v},
                            {Port::O, o},
                            {Port::DO, o},
                            {Port::DQ, q},
                            {Port::DK, k},
                            {Port::DV, v}}) {
    if (page_table_of(p.graph(), port)) {
      const Index4 container = shape_of(*p.graph().find(port));
      dims[0] = container[0];
      dims[2] = container[2];
    }
    ShapeCheck(p, 0, port).dims(dims).floating();
    if (p.is_backward() && is_fp8(p.graph().find(port)->type)) reject(27, port, "backward has no fp8");
  }
  for (const Port port : {Port::Stats, Port::Max, Port::SumExp}) {
    ShapeCheck(p, 7, port).dims({p.batches, p.q_heads, p.max_queries, 1}).type({DataType::Float});
  }
}

void check_tables(const Problem& p) {
  for (const Port port : {Port::SeqLenQ, Port::SeqLenKv}) {
    const Tensor* lengths = p.graph().find(port);
    if (lengths != nullptr && lengths->dims == std::vector{p.batches + 1}) {
      reject(6, port, "B+1 running sums are an obsolete form; give [B,1,1,1] lengths and ragged offsets");
    }
    ShapeCheck(p, 6, port).dims({p.batches, 1, 1, 1}).type({DataType::Int32, DataType::Int64});
  }
  for (const auto& [table_port, side] : {std::pair{Port::PageTableK, Port::K}, {Port::PageTableV, Port::V}}) {
    const Tensor* table = p.graph().find(table_port);
    if (table == nullptr) continue;
    const int64_t entries = shape_of(*table)[2];
    ShapeCheck(p, 23, table_port).dims({p.batches, 1, entries, 1}).type({DataType::Int32});
    const int64_t needed = divide_up(p.max_keys, p.graph().find(side)->dims[2]);
    if (!table->ragged_offset && entries != needed) {
      reject(24, table_port, fmt::format("{} entries a batch, but {} keys need {}", entries, p.max_keys, needed));
    }
  }
}

void check_score_tensors(const Problem& p) {
  using enum DataType;
  const Index4 scores{p.batches, p.q_heads, p.max_queries, p.max_keys};
  ShapeCheck(p, 2, Port::Scale).scalar().floating();
  ShapeCheck(p, 9, Port::Bias).broadcasts_to(scores).type({Float, Half, BFloat16});
  if (const Tensor* bias = p.graph().find(Port::Bias)) {
    const Tensor* gradient = p.graph().find(Port::DBias);
    if (gradient != nullptr && (shape_of(*gradient) != shape_of(*bias) || gradient->type != bias->type)) {
      reject(29, Port::DBias, "its dims or type differ from the bias's");
    }
  }
  for (const Port port : {Port::Sink, Port::DSink}) {
    ShapeCheck(p, 11, port).dims({1, p.q_heads, 1, 1}).type({Float, p.graph().find(Port::Q)->type});
  }
  ShapeCheck(p, 12, Port::BlockMask)
      .dims({p.batches, p.q_heads, divide_up(p.max_queries, 128), divide_up(p.max_keys, 1024)})
      .type({UInt8});
  ShapeCheck(p, 13, Port::DropoutMask).broadcasts_to(scores, 2).floating();
  ShapeCheck(p, 13, Port::RngDump).dims(scores).floating();
  for (const Port port : {Port::DropoutScale, Port::DropoutScaleInv}) ShapeCheck(p, 13, port).scalar().floating();
  for (const Port port : {Port::Seed, Port::Offset}) ShapeCheck(p, 13, port).scalar().type({Int64, Int32});
  for (const auto& [port, heads] :
       {std::pair{Port::DescaleQ, p.k_heads}, {Port::DescaleK, p.k_heads}, {Port::DescaleV, p.v_heads}}) {
    ShapeCheck(p, 14, port).broadcasts_to({p.batches, heads, 1, 1}).type({Float});
  }
  for (const Port port : {Port::DescaleS, Port::ScaleS, Port::ScaleO, Port::AmaxS, Port::AmaxO}) {
    ShapeCheck(p, 14, port).scalar().type({Float});
  }
}

}  // namespace

Index4 shape_of(const Tensor& tensor) {
  Index4 shape{1, 1, 1, 1};
  std::copy_backward(tensor.dims.begin(), tensor.dims.end(), shape.end());
  return shape;
}

std::optional<Port> length_port_of(Port port) {
  using enum Port;
  for (const Port bound : {Q, O, Stats, Max, SumExp, DO, DQ}) {
    if (port == bound) return SeqLenQ;
  }
  for (const Port bound : {K, V, DK, DV}) {
    if (port == bound) return SeqLenKv;
  }
  return std::nullopt;
}

std::optional<Port> page_table_of(const Graph& graph, Port port) {
  if (port == Port::K && graph.has(Port::PageTableK)) return Port::PageTableK;
  if (port == Port::V && graph.has(Port::PageTableV)) return Port::PageTableV;
  return std::nullopt;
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
  need(graph, 14, ScaleS, DescaleS);
  need(graph, 14, DescaleS, ScaleS);
  if (graph.has(ScaleS) && !is_fp8(graph.find(Q)->type)) reject(14, ScaleS, "needs an fp8 Q");
  need(graph, 29, DBias, Bias);
  need(graph, 30, DSink, Sink);
}

void check_shapes(const Problem& problem) {
  check_main_tensors(problem);
  check_tables(problem);
  check_score_tensors(problem);
}

}  // namespace attest
