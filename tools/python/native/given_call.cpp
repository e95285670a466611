#include "given_call.hpp"

#include <algorithm>
#include <cstring>

#include "attest/bundles/sources/buffer_plan.hpp"
#include "attest/oracles/oracle.hpp"
#include "attest/reference/cases/blueprint.hpp"
#include "attest/reference/support/parallel.hpp"

namespace attest::python {
namespace {

const GivenSide* packed_side_of(const GivenCall& call, Port port) {
  const std::optional<Port> lengths = length_port_of(port);
  const GivenSide& side = lengths == Port::SeqLenQ ? call.queries : call.keys;
  return lengths && !side.starts.empty() ? &side : nullptr;
}

Tensor& add_tensor(Graph& graph, Uid uid, DataType type, const Index4& dims, AxisOrder order = AxisOrder::BHSD) {
  return graph.tensors.emplace_back(
      Tensor{.uid = uid, .type = type, .dims = {dims.begin(), dims.end()}, .strides = strides_for(dims, {order})});
}

void add_integers(Case& spec, Uid uid, const Index4& dims, const std::vector<int64_t>& values) {
  add_tensor(spec.graph, uid, DataType::Int32, dims);
  spec.integers[uid] = values;
}

Uid connect(Graph& graph, Port port) { return graph.uid_at(port).emplace(static_cast<Uid>(port)); }

void add_given(Case& spec, const GivenCall& call, Port port, const GivenTensor& given) {
  const Uid uid = connect(spec.graph, port);
  const GivenSide* side = packed_side_of(call, port);
  if (side == nullptr) {
    const bool is_output = role_of(port, spec.graph.direction) == Role::Output;
    add_tensor(spec.graph, uid, given.type, given.dims).has_free_pad_rows = is_output && length_port_of(port);
    return;
  }
  const Index4 dims{std::ssize(side->lengths), given.dims[1], std::max<int64_t>(std::ranges::max(side->lengths), 1),
                    given.dims[3]};
  const Uid offsets = kPortCount + uid;
  add_integers(spec, offsets, {dims[0] + 1, 1, 1, 1}, side->starts);
  Tensor& tensor = add_tensor(spec.graph, uid, given.type, dims, AxisOrder::BSHD);
  tensor.ragged_offset = offsets;
  tensor.ragged_multiplier = tensor.strides[2];
}

void copy_rows(const GivenCall& call, Port port, const Layout& layout, SparseBuffer& buffer) {
  const GivenTensor& given = call.tensors.at(port);
  const int64_t size = size_of(given.type);
  std::vector<std::byte> gathered(layout.shape[3] * size);
  for (int64_t batch = 0; batch < layout.shape[0]; ++batch) {
    for (int64_t head = 0; head < layout.shape[1]; ++head) {
      for (int64_t row = 0; row < layout.stored_rows(batch); ++row) {
        const Index4 at = call.place_of(layout, port, batch, head, row);
        const std::byte* first =
            given.data + size * (at[0] * given.strides[0] + at[1] * given.strides[1] + at[2] * given.strides[2]);
        if (given.strides[3] != 1) {
          for (int64_t x = 0; x < layout.shape[3]; ++x) {
            std::memcpy(&gathered[x * size], first + x * size * given.strides[3], size);
          }
          first = gathered.data();
        }
        buffer.write(layout.row_offset(batch, head, row) * size, {first, gathered.size()});
      }
    }
  }
}

}  // namespace

Index4 GivenCall::place_of(const Layout& layout, Port port, int64_t batch, int64_t head, int64_t row) const {
  if (layout.storage == Storage::Paged)
    return {layout.pages[batch][row / layout.page_size], head, row % layout.page_size};
  const GivenSide* side = packed_side_of(*this, port);
  return side != nullptr ? Index4{0, head, side->starts[batch] + row} : Index4{batch, head, row};
}

Problem problem_of(const GivenCall& call) {
  Case spec;
  spec.graph.direction = call.tensors.contains(Port::DO) ? Direction::Backward : Direction::Forward;
  spec.graph.attributes = call.attributes;
  for (const auto& [port, given] : call.tensors) add_given(spec, call, port, given);
  add_tensor(spec.graph, connect(spec.graph, Port::Scale), DataType::Double, {1, 1, 1, 1}).baked_value =
      encode(DataType::Double, call.scale);
  if (const int64_t batches = std::ssize(call.queries.lengths); batches > 0) {
    add_integers(spec, connect(spec.graph, Port::SeqLenQ), {batches, 1, 1, 1}, call.queries.lengths);
    add_integers(spec, connect(spec.graph, Port::SeqLenKv), {batches, 1, 1, 1}, call.keys.lengths);
    if (!call.pages.empty()) {
      const Uid table = connect(spec.graph, Port::PageTableK);
      add_integers(spec, table, {batches, 1, std::ssize(call.pages) / batches, 1}, call.pages);
      spec.graph.uid_at(Port::PageTableV) = table;
    }
  }
  return resolve(std::move(spec));
}

TensorData data_of(const GivenCall& call, const Problem& problem, int threads) {
  TensorData data = blank_buffers(problem);
  std::vector<Port> ports;
  for (const auto& [port, given] : call.tensors) {
    if (given.data != nullptr) ports.push_back(port);
  }
  const auto copy = [&](int64_t index) {
    const Layout& layout = problem.layout(ports[index]);
    copy_rows(call, ports[index], layout, data.at(layout.uid));
  };
  run_tasks(std::ssize(ports), threads, [&] { return copy; });
  if (problem.is_backward() && call.tensors.at(Port::Stats).data == nullptr) {
    derive_forward_results(problem, data, {.threads = threads});
    const Layout& layout = problem.layout(Port::O);
    if (call.tensors.at(Port::O).data != nullptr) copy_rows(call, Port::O, layout, data.at(layout.uid));
  }
  return data;
}

}  // namespace attest::python
