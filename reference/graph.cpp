#include "attest/reference/graph.hpp"

#include <utility>

namespace attest {

std::string_view name_of(Diagonal diagonal) { return diagonal == Diagonal::TopLeft ? "top-left" : "bottom-right"; }

const Tensor* Graph::find(Uid uid) const {
  for (const Tensor& tensor : tensors) {
    if (tensor.uid == uid) return &tensor;
  }
  return nullptr;
}

Tensor* Graph::find(Uid uid) { return const_cast<Tensor*>(std::as_const(*this).find(uid)); }

std::optional<Port> Graph::lengths_in_use(Port lengths) const {
  if (has(lengths)) return lengths;
  const Port sums = running_sums_of(lengths);
  return has(sums) ? std::optional(sums) : std::nullopt;
}

std::optional<Port> Graph::page_table_of(Port port) const {
  if (port != Port::K && port != Port::V) return std::nullopt;
  const Port table = port == Port::K ? Port::PageTableK : Port::PageTableV;
  return has(table) ? std::optional(table) : std::nullopt;
}

}  // namespace attest
