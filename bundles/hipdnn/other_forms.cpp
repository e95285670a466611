#include "attest/bundles/hipdnn/other_forms.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "attest/bundles/hipdnn/integers.hpp"
#include "attest/bundles/hipdnn/tensor_files.hpp"
#include "attest/reference/support/error.hpp"

namespace attest::hipdnn {
namespace {

void insert_axis(Tensor& tensor, int64_t position) {
  tensor.dims.insert(tensor.dims.begin() + position, 1);
  tensor.strides.insert(tensor.strides.begin() + position, 1);
}

bool has_rank(const Tensor* tensor, size_t rank) {
  return tensor != nullptr && tensor->dims.size() == rank && tensor->strides.size() == rank;
}

// The table's, where Q has one batch for all.
int64_t sequences_of(const Graph& graph) {
  const Tensor* query = graph.find(Port::Q);
  const Tensor* table = graph.find(graph.has(Port::PageTableK) ? Port::PageTableK : Port::PageTableV);
  if (!has_rank(query, 4)) return 0;
  return query->dims[0] == 1 && has_rank(table, 4) && !query->ragged_offset ? table->dims[0] : query->dims[0];
}

std::vector<int64_t> query_lengths(const Case& spec, const Tensor& tensor, const std::optional<std::string>& prefix) {
  if (prefix && std::filesystem::exists(tensor_file(*prefix, tensor.uid))) {
    return read_integers(tensor_file(*prefix, tensor.uid), tensor);
  }
  if (spec.integers.contains(tensor.uid)) return spec.integers.at(tensor.uid);
  const int64_t tokens = spec.graph.find(Port::Q)->dims[2];
  std::vector<int64_t> lengths(integer_count(tensor));
  for (int64_t batch = 0; batch < std::ssize(lengths); ++batch) {
    lengths[batch] = tokens / std::ssize(lengths) + (batch < tokens % std::ssize(lengths) ? 1 : 0);
  }
  return lengths;
}

}  // namespace

void raise_ranks(Graph& graph) {
  for (const Port port : all_ports()) {
    Tensor* tensor = graph.find(port);
    const PortFacts& facts = facts_of(port);
    if (length_port_of(port) && facts.dims[3] == Extent::One && has_rank(tensor, 3)) insert_axis(*tensor, 3);
    if (facts.elements != Elements::PageNumbers || !has_rank(tensor, 2)) continue;
    for (const int64_t position : {1, 3}) insert_axis(*tensor, position);
  }
  for (const Port port : {Port::SeqLenQ, Port::SeqLenKv, Port::CuSeqLenQ, Port::CuSeqLenKv}) {
    Tensor* tensor = graph.find(port);
    if (!has_rank(tensor, 1) || tensor->dims[0] - (facts_of(port).serves ? 1 : 0) != sequences_of(graph)) continue;
    for (const int64_t position : {1, 2, 3}) insert_axis(*tensor, position);
  }
}

void unpack_queries(LoadedCase& loaded, const std::optional<std::string>& tensor_prefix) {
  Graph& graph = loaded.spec.graph;
  const int64_t sequences = sequences_of(graph);
  const Tensor* given = graph.find(Port::SeqLenQ);
  if (sequences <= 1 || graph.find(Port::Q)->dims[0] != 1 || !has_rank(given, 4) || given->dims[0] != sequences) return;

  const std::vector<int64_t> lengths = query_lengths(loaded.spec, *given, tensor_prefix);
  loaded.spec.integers[given->uid] = lengths;
  const int64_t tokens = graph.find(Port::Q)->dims[2];
  std::vector<int64_t> offsets{0};
  for (const int64_t length : lengths) offsets.push_back(offsets.back() + std::clamp<int64_t>(length, 0, INT32_MAX));
  if (offsets.back() > tokens) {
    throw InvalidGraph(6, "seq_len_q",
                       fmt::format("the lengths add up to {}, and q packs {} tokens", offsets.back(), tokens));
  }
  Uid uid = 0;
  while (graph.find(uid) != nullptr) ++uid;
  for (const Port port : all_ports()) {
    Tensor* tensor = graph.find(port);
    if (length_port_of(port) != Port::SeqLenQ || !has_rank(tensor, 4) || tensor->dims[0] != 1) continue;
    tensor->dims[0] = sequences;
    tensor->ragged_offset = uid;
    tensor->ragged_multiplier = std::max<int64_t>(tensor->strides[2], 1);
    tensor->spare_rows = tokens - offsets.back();
  }
  graph.tensors.push_back({uid, "q_ragged_offset", DataType::Int64, {sequences + 1, 1, 1, 1}, {1, 1, 1, 1}});
  loaded.spec.integers[uid] = std::move(offsets);
  loaded.derived.insert(uid);
  loaded.notes.push_back(fmt::format(
      "q has one batch and the page table {}; read as that many sequences, packed one after another", sequences));
}

}  // namespace attest::hipdnn
