#include "attest/oracles/exact/graph_reader.hpp"

#include <algorithm>

#include "attest/reference/philox.hpp"

namespace attest::exact {
namespace {

int64_t from_the_right(const std::vector<int64_t>& values, int axis, int64_t otherwise) {
  const int64_t index = std::ssize(values) - 4 + axis;
  return index >= 0 ? values[index] : otherwise;
}

int64_t extent_of(const Tensor& tensor, int axis) { return from_the_right(tensor.dims, axis, 1); }
int64_t stride_of(const Tensor& tensor, int axis) { return from_the_right(tensor.strides, axis, 0); }

}  // namespace

int64_t GraphReader::extent(Port port, int axis) const { return extent_of(*graph_.find(port), axis); }

uint64_t GraphReader::bits(const Tensor& tensor, int64_t offset) const {
  if (tensor.baked_value) return *tensor.baked_value;
  const size_t size = size_of(tensor.type);
  uint64_t value = 0;
  const Alias place = tensor.alias.value_or(Alias{tensor.uid, 0});  // rule 37
  data_.at(place.of).read(place.byte_offset + offset * size, std::as_writable_bytes(std::span(&value, 1)).first(size));
  return value;
}

int64_t GraphReader::integer(const Tensor& tensor, int64_t offset) const {
  const uint64_t value = bits(tensor, offset);
  return tensor.type == DataType::Int32 ? static_cast<int32_t>(value) : static_cast<int64_t>(value);
}

// Rule 16.
int64_t GraphReader::origin(const Tensor& tensor, int64_t batch) const {
  const Tensor& offsets = *graph_.find(*tensor.ragged_offset);
  return integer(offsets, batch * offsets.strides[0]) * tensor.ragged_multiplier;
}

int64_t GraphReader::address(const Tensor& tensor, Index4 at) const {
  int64_t offset = 0;
  if (tensor.ragged_offset) offset = origin(tensor, at[0]);
  for (int axis = tensor.ragged_offset ? 1 : 0; axis < 4; ++axis) {
    if (extent_of(tensor, axis) > 1 || tensor.ragged_offset) offset += at[axis] * stride_of(tensor, axis);
  }
  return offset;
}

const Tensor* GraphReader::page_table(Port port) const {
  if (port == Port::K) return graph_.find(Port::PageTableK);
  return port == Port::V ? graph_.find(Port::PageTableV) : nullptr;
}

// Rules 23 and 25.
Index4 GraphReader::stored_index(Port port, const Index4& at) const {
  Index4 stored = at;
  if (const Tensor* table = page_table(port)) {
    const int64_t page_size = extent(port, 2);
    stored[0] = integer(*table, address(*table, {at[0], 0, at[2] / page_size, 0}));
    stored[2] = at[2] % page_size;
  }
  return stored;
}

double GraphReader::element(Port port, const Index4& at) const {
  const Tensor& tensor = *graph_.find(port);
  return decode(tensor.type, bits(tensor, address(tensor, stored_index(port, at))));
}

// Rules 14 and 36.
double GraphReader::descale(Port operand, const Index4& at) const {
  const Port port = operand == Port::Q ? Port::DescaleQ : operand == Port::K ? Port::DescaleK : Port::DescaleV;
  if (!has(port)) return 1;
  const auto block = [&](int axis, int64_t size) {
    int64_t length = 1;
    while (length * extent(port, axis) < size) length *= 2;
    return at[axis] / length;
  };
  Index4 index{at[0], at[1] * extent(port, 1) / extent(operand, 1), 0, block(3, extent(operand, 3))};
  const bool counts_batches = extent(port, 0) == 1 || extent(port, 0) == extent(Port::Q, 0);
  if (page_table(operand) != nullptr && extent(port, 0) == extent(operand, 0) &&
      (extent(port, 2) > 1 || !counts_batches)) {
    const Index4 stored = stored_index(operand, at);
    index[0] = stored[0];
    index[2] = stored[2] * extent(port, 2) / extent(operand, 2);
  } else {
    index[2] = block(2, operand == Port::Q ? extent(Port::Q, 2) : max_keys());
  }
  return element(port, index);
}

// Rules 6, 17, 20 and 39.
int64_t GraphReader::length(Port lengths, Port sums, std::initializer_list<Port> side, int64_t batch,
                            int64_t longest) const {
  if (const Tensor* tensor = graph_.find(lengths)) return integer(*tensor, batch * tensor->strides[0]);
  if (const Tensor* tensor = graph_.find(sums)) {
    return integer(*tensor, (batch + 1) * tensor->strides[0]) - integer(*tensor, batch * tensor->strides[0]);
  }
  for (const Port port : side) {
    const Tensor* tensor = graph_.find(port);
    if (tensor == nullptr || !tensor->ragged_offset) continue;
    return std::min((origin(*tensor, batch + 1) - origin(*tensor, batch)) / stride_of(*tensor, 2), longest);
  }
  return longest;
}

int64_t GraphReader::queries(int64_t batch) const {
  return length(Port::SeqLenQ, Port::CuSeqLenQ, {Port::Q, Port::O, Port::DO, Port::DQ, Port::Stats}, batch,
                extent(Port::Q, 2));
}

int64_t GraphReader::keys(int64_t batch) const {
  return length(Port::SeqLenKv, Port::CuSeqLenKv, {Port::K, Port::V, Port::DK, Port::DV}, batch, extent(Port::K, 2));
}

// Rule 24.
int64_t GraphReader::max_keys() const {
  if (attributes().max_seq_len_kv) return *attributes().max_seq_len_kv;
  if (!has(Port::PageTableK)) return extent(Port::K, 2);
  if (!has(Port::PageTableV)) return extent(Port::V, 2);
  if (has(Port::Bias)) return extent(Port::Bias, 3);
  if (has(Port::RngDump)) return extent(Port::RngDump, 3);
  return std::min(extent(Port::PageTableK, 2) * extent(Port::K, 2), extent(Port::PageTableV, 2) * extent(Port::V, 2));
}

// Rules 4, 5 and 38.
bool GraphReader::is_in_band(int64_t batch, int64_t query, int64_t key) const {
  const Attributes& asked = attributes();
  const int64_t left = asked.left_bound.value_or(-1);
  int64_t right = asked.right_bound.value_or(-1);
  if (right == -1 && (asked.causal_mask || asked.causal_mask_bottom_right)) right = 0;
  const bool bottom_right = asked.causal_mask_bottom_right || asked.diagonal_alignment == Diagonal::BottomRight;
  const int64_t diagonal = bottom_right ? query + keys(batch) - queries(batch) : query;
  return (left == -1 || diagonal - key < left || key < asked.sink_size.value_or(0)) &&
         (right == -1 || key - diagonal <= right);
}

bool GraphReader::is_visible(const Index4& at) const {
  const auto [batch, head, query, key] = at;
  if (query >= queries(batch) || key >= keys(batch) || !is_in_band(batch, query, key)) return false;
  if (!has(Port::BlockMask)) return true;
  // Rule 12.
  const int64_t tile = key / 128;
  const auto byte = static_cast<unsigned>(element(Port::BlockMask, {batch, head, query / 128, tile / 8}));
  return (byte & (1U << (tile % 8))) != 0;
}

double GraphReader::seeded_dropout_probability() const {
  return has(Port::DropoutMask) ? 0 : attributes().dropout_probability.value_or(0);
}

// Rule 13.
double GraphReader::dropout_mask(const Index4& at) const {
  const auto probability = static_cast<float>(seeded_dropout_probability());
  if (probability == 0) return element_or(Port::DropoutMask, 1, at);
  if (mask_from_rng_dump_ && has(Port::RngDump)) return element(Port::RngDump, at) != 0 ? 1 : 0;

  const auto [batch, head, query, key] = at;
  const uint64_t row = (batch * extent(Port::Q, 1) + head) * extent(Port::Q, 2) + query;
  const uint64_t counter = integer(*graph_.find(Port::Offset), 0) + row * ((max_keys() + 3) / 4) + key / 4;
  const auto word = static_cast<int32_t>(philox(integer(*graph_.find(Port::Seed), 0), counter)[key % 4]);
  const auto threshold = static_cast<int64_t>((probability - 0.5F) * 4294967296.0F);
  return word > std::clamp<int64_t>(threshold, INT32_MIN, INT32_MAX) ? 1 : 0;
}

}  // namespace attest::exact
