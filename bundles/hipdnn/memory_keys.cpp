#include "attest/bundles/hipdnn/memory_keys.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "attest/reference/graph_json.hpp"
#include "attest/reference/support/error.hpp"

namespace attest::hipdnn {
namespace {

Tensor& tensor_named(const JsonField& uid, Graph& graph) {
  Tensor* tensor = graph.find(uid.integer());
  if (tensor == nullptr) uid.fail(fmt::format("no tensor has uid {}", uid.integer()));
  return *tensor;
}

std::optional<Port> side_of(const Graph& graph, Uid uid) {
  const auto port = std::ranges::find_if(all_ports(), [&](Port each) { return graph.uid_at(each) == uid; });
  return port != all_ports().end() ? length_port_of(*port) : std::nullopt;
}

// The rows that an entry leaves out must be the tensor's pad rows, which is all that hipDNN's generators ask for.
void free_pad_rows(const JsonField& entry, Graph& graph) {
  entry.allow_only({"uid", "axis", "lengths", "like"});
  Tensor& tensor = tensor_named(entry.at("uid"), graph);
  const std::optional<Port> side = side_of(graph, tensor.uid);
  const auto like = entry.find("like");
  const Uid source = tensor_named(like ? *like : entry.at("lengths"), graph).uid;
  const bool follows_side = side && (like ? side_of(graph, source) == side
                                          : graph.uid_at(graph.lengths_in_use(*side).value_or(*side)) == source &&
                                                entry.at("axis").integer() == 2);
  if (!follows_side) {
    throw Unsupported(fmt::format("{}: attest can leave out only the rows past a tensor's own lengths", entry.where()));
  }
  tensor.has_free_pad_rows = true;
}

std::vector<JsonField> entries_of(const JsonField& meta, std::string_view key) {
  const auto list = meta.find(key);
  return list ? list->items() : std::vector<JsonField>();
}

}  // namespace

void apply_memory_keys(const JsonField& meta, Case& spec) {
  for (const JsonField& entry : entries_of(meta, "aliases"))
    tensor_named(entry.at("uid"), spec.graph).alias = read_alias(entry);
  for (const JsonField& entry : entries_of(meta, "live_rows")) free_pad_rows(entry, spec.graph);
  for (const JsonField& entry : entries_of(meta, "start_offsets")) {
    entry.allow_only({"uid", "start_offset"});
    spec.placement.start_offsets[tensor_named(entry.at("uid"), spec.graph).uid] =
        entry.at("start_offset").integer(0, Placement::kLineBytes - 1);
  }
}

}  // namespace attest::hipdnn
