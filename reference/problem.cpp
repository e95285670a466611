#include "attest/reference/problem.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "attest/reference/geometry.hpp"
#include "attest/reference/graph_rules.hpp"
#include "attest/reference/shape_rules.hpp"
#include "attest/reference/support/error.hpp"

namespace attest {
namespace {

// Rule 24.
int64_t max_keys_of(const Graph& graph) {
  if (graph.attributes.max_seq_len_kv) return *graph.attributes.max_seq_len_kv;
  for (const Port side : {Port::K, Port::V}) {
    if (!graph.page_table_of(side)) return graph.find(side)->dims[2];
  }
  for (const Port port : {Port::Bias, Port::RngDump}) {
    if (graph.has(port)) return graph.find(port)->dims.back();
  }
  const auto capacity = [&](Port side) {
    return shape_of(*graph.find(*graph.page_table_of(side)))[2] * graph.find(side)->dims[2];
  };
  return std::min(capacity(Port::K), capacity(Port::V));
}

void check_limit(std::string_view what, int64_t value, int64_t limit) {
  if (value > limit) throw Unsupported(fmt::format("{} is {}, above the limit of {}", what, value, limit));
}

void read_sizes(Problem& problem) {
  const Graph& graph = problem.graph();
  const std::vector<int64_t>& q = graph.find(Port::Q)->dims;
  problem.batches = q[0];
  problem.q_heads = q[1];
  problem.max_queries = q[2];
  problem.qk_dim = q[3];
  problem.k_heads = graph.find(Port::K)->dims[1];
  problem.v_heads = graph.find(Port::V)->dims[1];
  problem.v_dim = graph.find(Port::V)->dims[3];
  problem.max_keys = max_keys_of(graph);
  check_limit("q: the batch size", problem.batches, int64_t{1} << 20);
  check_limit("q: the number of heads", problem.q_heads, int64_t{1} << 16);
  check_limit("q: the head size", problem.qk_dim, int64_t{1} << 14);
  check_limit("v: the head size", problem.v_dim, int64_t{1} << 14);
  check_limit("k: the number of keys", problem.max_keys, INT32_MAX);
}

double scale_of(const Problem& problem) {
  if (!problem.has(Port::Scale)) return problem.attributes().scale.value_or(1);
  const Layout& layout = problem.layout(Port::Scale);
  double scale = 0;
  fill_row(problem.recipe(Port::Scale), problem.spec.seed, problem.tensor(Port::Scale).uid, layout.shape, {},
           {&scale, 1});
  scale = round_to(layout.type, scale);
  if (!std::isfinite(scale)) throw InvalidGraph(2, "scale", "not finite");
  return scale;
}

}  // namespace

// Whole numbers below 1 would all be 0, so int8 fills its range and its descale makes up for that.
Recipe default_recipe(const Graph& graph, Port port) {
  constexpr double kRange = 128;
  const PortFacts& facts = facts_of(port);
  const Port operand = facts.elements == Elements::Descale ? *facts.serves : port;
  if (!graph.has(operand) || graph.find(operand)->type != DataType::Int8) return facts.recipe;
  return facts.recipe.times(port == operand ? kRange : 1 / kRange);
}

bool Problem::has_block_descale(Port operand) const {
  const Port port = descale_of(operand);
  if (!has(port)) return false;
  const Layout& descale = layout(port);
  return descale.storage == Storage::Paged || descale.shape[2] > 1 || descale.shape[3] > 1 ||
         descale.type == DataType::E8M0 || (operand == Port::Q && descale.shape[1] > k_heads);
}

Recipe Problem::recipe(Port port) const {
  const Tensor& source = tensor(port);
  if (source.baked_value) return Recipe::fixed(decode(source.type, *source.baked_value));
  const auto found = spec.recipes.find(source.uid);
  return found != spec.recipes.end() ? found->second : default_recipe(graph(), port);
}

std::vector<Port> Problem::ports(Role role) const {
  std::vector<Port> used;
  for (const Port port : all_ports()) {
    if (has(port) && role_of(port, graph().direction) == role) used.push_back(port);
  }
  return used;
}

Problem resolve_sizes(Case spec) {
  Problem problem;
  problem.spec = std::move(spec);
  check_structure(problem.graph());
  read_sizes(problem);
  check_shapes(problem);
  return problem;
}

Problem resolve(Case spec) {
  Problem problem = resolve_sizes(std::move(spec));
  resolve_geometry(problem);
  problem.band = band_of(problem.attributes());
  problem.scale = scale_of(problem);
  if (problem.has(Port::DropoutMask)) problem.dropout = Dropout::Mask;
  if (problem.attributes().dropout_probability.value_or(0) != 0) problem.dropout = Dropout::Philox;
  return problem;
}

}  // namespace attest
