#include "attest/fuzz/generator/rule_breaker.hpp"

#include "attest/reference/support/random.hpp"

namespace attest {
namespace {

// Each returns false, changing nothing, where it does not apply.
using Breach = bool (*)(Graph&);

bool zero_left_bound(Graph& graph) {
  graph.attributes.left_bound = 0;
  return true;
}

bool negative_left_bound(Graph& graph) {
  graph.attributes.left_bound = -2;
  return true;
}

bool both_causal_flags(Graph& graph) {
  graph.attributes.causal_mask = graph.attributes.causal_mask_bottom_right = true;
  return true;
}

bool heads_that_do_not_divide(Graph& graph) {
  Tensor& keys = *graph.find(Port::K);
  if (graph.direction == Direction::Backward || keys.ragged_offset) return false;
  keys.dims[1] = graph.find(Port::Q)->dims[1] + 1;
  return true;
}

bool unequal_head_sizes(Graph& graph) {
  graph.find(Port::Q)->dims[3] += 1;
  return true;
}

bool scale_given_twice(Graph& graph) {
  if (graph.has(Port::Scale)) graph.attributes.scale = 0.5F;
  return graph.has(Port::Scale);
}

bool padding_without_lengths(Graph& graph) {
  if (graph.lengths_in_use(Port::SeqLenKv)) return false;
  graph.attributes.padding_mask = true;
  return true;
}

bool query_lengths_alone(Graph& graph) {
  if (graph.has(Port::SeqLenQ)) graph.uid_at(Port::SeqLenKv).reset();
  return graph.has(Port::SeqLenQ);
}

bool alibi_without_causality(Graph& graph) {
  Attributes& attributes = graph.attributes;
  if (attributes.right_bound == 0 || attributes.causal_mask) return false;
  attributes.alibi_mask = true;
  return true;
}

bool certain_dropout(Graph& graph) {
  graph.attributes.dropout_probability = 1.0F;
  return true;
}

bool multiplier_without_offsets(Graph& graph) {
  Tensor& queries = *graph.find(Port::Q);
  if (!queries.ragged_offset) queries.ragged_multiplier = 2;
  return !queries.ragged_offset;
}

bool short_offset_table(Graph& graph) {
  const auto table = graph.find(Port::Q)->ragged_offset;
  if (table) graph.find(*table)->dims[0] -= 1;
  return table.has_value();
}

bool maximum_without_paging(Graph& graph) {
  if (graph.has(Port::PageTableK) || graph.has(Port::PageTableV)) return false;
  graph.attributes.max_seq_len_kv = graph.find(Port::K)->dims[2];
  return true;
}

}  // namespace

Case break_one_rule(Case spec, uint64_t seed) {
  std::vector<Breach> breaches{zero_left_bound,          negative_left_bound,        both_causal_flags,
                               heads_that_do_not_divide, unequal_head_sizes,         scale_given_twice,
                               padding_without_lengths,  query_lengths_alone,        alibi_without_causality,
                               certain_dropout,          multiplier_without_offsets, short_offset_table,
                               maximum_without_paging};
  Random(seed).shuffle(breaches);
  for (const Breach breach : breaches) {
    if (breach(spec.graph)) break;
  }
  return spec;
}

}  // namespace attest
