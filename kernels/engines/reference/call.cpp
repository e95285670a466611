#include "attest/kernels/engines/reference/call.hpp"

#include <algorithm>

#include "attest/reference/graph_rules.hpp"

namespace attest::reference {
namespace {

// A stride that is never taken, as in an empty tensor, may be too large to scale.
int64_t in_bytes(int64_t elements, DataType type) {
  return static_cast<int64_t>(static_cast<uint64_t>(elements) * size_of(type));
}

hip::Format device_format(DataType type) {
  if (!is_float(type)) return {size_of(type), type == DataType::E8M0 ? hip::Kind::PowerOfTwo : hip::Kind::Int8};
  const FloatFormat& format = format_of(type);
  return {.bytes = size_of(type),
          .sign_bit = 1U << std::min(format.exponent_bits + format.mantissa_bits, 31),
          .mantissa_bits = format.mantissa_bits,
          .bias = format.bias,
          .largest_code = static_cast<uint32_t>(encode(type, format.largest())),
          .has_infinity = format.specials == Specials::Ieee,
          .has_negative_zero = format.specials != Specials::Fnuz};
}

bool is_vectorisable(const Tensor& tensor, const Layout& layout) {
  constexpr int64_t kRun = 8;
  // Ragged origins are whole rows, and the layout has no batch stride for them.
  const auto whole_runs = [](int64_t elements) { return elements % kRun == 0; };
  return size_of(layout.type) == 2 && whole_runs(layout.start) && tensor.alignment % (2 * kRun) == 0 &&
         layout.strides[3] == 1 && whole_runs(layout.shape[3]) &&
         std::all_of(layout.strides.begin(), layout.strides.end() - 1, whole_runs);
}

int bound_of(const std::optional<int64_t>& bound) {
  return static_cast<int>(std::min<int64_t>(bound.value_or(hip::kMaxLength), hip::kMaxLength));
}

}  // namespace

Index4 Array::byte_strides() const {
  Index4 strides{0, 0, 0, sizeof(double)};
  for (int axis = 2; axis >= 0; --axis) strides[axis] = strides[axis + 1] * shape[axis + 1];
  return strides;
}

void Binder::point(hip::Address& field, BufferId buffer, int64_t byte_offset) {
  const auto position = reinterpret_cast<const char*>(&field) - static_cast<const char*>(arguments_);
  pointers_.push_back({static_cast<uint32_t>(position), buffer, byte_offset});
}

void Binder::bind(hip::Array& field, const Array& array) {
  field = {0, static_cast<int>(array.shape[1]), static_cast<int>(array.shape[2]), array.shape[3]};
  point(field.data, array.buffer);
}

void Binder::bind(hip::Integers& field, Uid uid) {
  const Tensor& tensor = *problem_.graph().find(uid);
  field = {0, in_bytes(tensor.strides.front(), tensor.type), tensor.type == DataType::Int64};
  point(field.data, BufferId::tensor(uid));
}

void Binder::bind(hip::Tensor& field, Port port) {
  if (!problem_.has(port)) return;
  const Tensor& tensor = problem_.tensor(port);
  const Index4& strides = problem_.layout(port).strides;
  field = {.batch_stride = in_bytes(tensor.ragged_offset ? tensor.ragged_multiplier : strides[0], tensor.type),
           .head_stride = in_bytes(strides[1], tensor.type),
           .row_stride = in_bytes(strides[2], tensor.type),
           .column_stride = in_bytes(strides[3], tensor.type),
           .format = device_format(tensor.type)};
  const Layout& layout = problem_.layout(port);
  point(field.data, BufferId::tensor(layout.uid), in_bytes(layout.start, tensor.type));
  if (tensor.ragged_offset) bind(field.offsets, *tensor.ragged_offset);
}

void Binder::bind(hip::Factor& field, Port port, double otherwise) {
  const bool goes_by_blocks =
      facts_of(port).elements == Elements::Descale && problem_.has_block_descale(*facts_of(port).serves);
  if (!goes_by_blocks) bind(field.tensor, port);
  field.otherwise = otherwise;
}

void Binder::bind(hip::Operand& field, Port port) {
  const Layout& layout = problem_.layout(port);
  bind(field.tensor, port);
  if (const auto table = problem_.graph().page_table_of(port)) bind(field.page_table, *table);
  field.page_size = static_cast<uint32_t>(layout.page_size);
  field.group = static_cast<uint32_t>(problem_.q_heads / layout.shape[1]);
  field.columns = static_cast<int>(layout.shape[3]);
  field.vectorised = is_vectorisable(*problem_.graph().find(layout.uid), layout);
  if (facts_of(port).elements != Elements::Operand || !problem_.has_block_descale(port)) return;
  const Layout& descale = problem_.layout(descale_of(port));
  bind(field.descale, descale_of(port));
  field.block_heads = bound_of(descale.block[1]);
  field.block_rows = bound_of(descale.block[2]);
  field.block_columns = bound_of(descale.block[3]);
  field.has_paged_descale = descale.storage == Storage::Paged;
}

void Binder::bind(hip::Mask& field, BufferId lengths) {
  const Band& band = problem_.band;
  field = {0, bound_of(band.first_keys > 0 ? std::nullopt : band.left), bound_of(band.right),
           band.diagonal == Diagonal::BottomRight};
  point(field.lengths, lengths);
}

void Binder::bind(hip::Dropout& field) {
  bind(field.mask, Port::DropoutMask);
  bind(field.dump, Port::RngDump);
  field.scale.otherwise = 1;
  if (problem_.dropout == Dropout::Mask) bind(field.scale, Port::DropoutScale);
  if (problem_.dropout != Dropout::Philox) return;
  const float probability = problem_.attributes().dropout_probability.value();
  bind(field.seed, problem_.layout(Port::Seed).uid);
  bind(field.offset, problem_.layout(Port::Offset).uid);
  field.scale.otherwise = 1 / (1 - double{probability});
  field.threshold = static_cast<int64_t>((probability - 0.5F) * 0x1p32F);
  field.max_queries = problem_.max_queries;
  field.max_keys = problem_.max_keys;
}

void Binder::bind(hip::Scores& field, BufferId lengths) {
  bind(field.q, Port::Q);
  bind(field.k, Port::K);
  bind(field.mask, lengths);
  bind(field.scale, Port::Scale, problem_.scale);
  field.first_keys = bound_of(problem_.band.first_keys);
  field.left_bound = bound_of(problem_.band.left);
  bind(field.descale_q, Port::DescaleQ);
  bind(field.descale_k, Port::DescaleK);
  bind(field.bias, Port::Bias);
  bind(field.dropout);
  field.softcap = problem_.attributes().softcap.value_or(0);
  field.alibi = problem_.attributes().alibi_mask;
}

Launch Binder::launch(size_t argument_bytes) const {
  const auto* bytes = static_cast<const std::byte*>(arguments_);
  return {.block = {hip::kThreads, 1, 1}, .arguments = {bytes, bytes + argument_bytes}, .pointers = pointers_};
}

}  // namespace attest::reference
