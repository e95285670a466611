#include "attest/oracles/fast/inputs.hpp"

#include <algorithm>

#include "attest/reference/philox.hpp"

namespace attest::fast {

Inputs::Inputs(const Problem& problem, const TensorData& data, const OracleOptions& options)
    : problem_(problem), data_(data), options_(options) {
  if (problem.dropout == Dropout::Mask) dropout_scale_ = scalar(Port::DropoutScale, 1);
  if (problem.dropout == Dropout::Philox) dropout_scale_ = 1 / (1.0 - *problem.attributes().dropout_probability);
}

double Inputs::scalar(Port port, double otherwise, Head head) const {
  return problem_.has(port) ? read_element(problem_, data_, port, {head.batch, head.index, 0, 0}) : otherwise;
}

double Inputs::head_descale(Port operand, Head head) const {
  return problem_.has_block_descale(operand) ? 1
                                             : read_descale(problem_, data_, operand, {head.batch, head.index, 0, 0});
}

void Inputs::read_rows(Port port, Head head, int64_t first_row, double factor, Matrix<double>& rows) const {
  const Layout& layout = problem_.layout(port);
  const SparseBuffer& bytes = buffer(port);
  const bool has_blocks = facts_of(port).elements == Elements::Operand && problem_.has_block_descale(port);
  for (int64_t row = 0; row < rows.rows(); ++row) {
    read_row(layout, bytes, head.batch, head.index, first_row + row, rows[row]);
    if (has_blocks) apply_descales(problem_, data_, port, {head.batch, head.index, first_row + row, 0}, rows[row]);
    if (factor == 1) continue;
    for (double& value : rows[row]) value *= factor;
  }
}

void Inputs::read_columns(Port port, Head head, int64_t row, int64_t first_column, std::span<double> values) const {
  const Layout& layout = problem_.layout(port);
  const SparseBuffer& bytes = buffer(port);
  const int64_t first = layout.offset({head.batch, head.index, row, first_column});
  if (layout.strides[3] != 1) {
    for (int64_t x = 0; x < std::ssize(values); ++x) {
      values[x] = decode(layout.type, read_bits(bytes, layout.type, first + x * layout.strides[3]));
    }
    return;
  }
  const size_t size = size_of(layout.type);
  std::array<std::byte, 1024> chunk;
  for (size_t done = 0; done < values.size(); done += chunk.size() / size) {
    const size_t count = std::min(chunk.size() / size, values.size() - done);
    bytes.read((first + done) * size, std::span(chunk).first(count * size));
    decode_run(layout.type, chunk.data(), values.subspan(done, count));
  }
}

void Inputs::hide_keys(Head head, int64_t row, int64_t first_key, std::span<double> scores) const {
  constexpr int64_t kTile = 128;
  const int64_t end = first_key + std::ssize(scores);
  const KeyRange gap = problem_.hidden_keys(head.batch, row);
  for (int64_t key = std::max(gap.begin, first_key); key < std::min(gap.end, end); ++key)
    scores[key - first_key] = -INFINITY;
  if (!problem_.has(Port::BlockMask)) return;
  for (int64_t tile = first_key / kTile; tile * kTile < end; ++tile) {
    double byte = 0;
    read_columns(Port::BlockMask, head, row / kTile, tile / 8, {&byte, 1});
    if ((static_cast<int>(byte) >> (tile % 8) & 1) != 0) continue;
    for (int64_t key = std::max(tile * kTile, first_key); key < std::min((tile + 1) * kTile, end); ++key) {
      scores[key - first_key] = -INFINITY;
    }
  }
}

void Inputs::read_dropout_mask(Head head, int64_t row, int64_t first_key, std::span<double> mask) const {
  if (problem_.dropout == Dropout::None) {
    std::fill(mask.begin(), mask.end(), 1.0);
  } else if (problem_.dropout == Dropout::Mask) {
    read_columns(Port::DropoutMask, head, row, first_key, mask);
  } else if (options_.mask_from_rng_dump && problem_.has(Port::RngDump)) {
    read_columns(Port::RngDump, head, row, first_key, mask);
    for (double& kept : mask) kept = kept == 0 ? 0 : 1;
  } else {
    draw_dropout_mask(head, row, first_key, mask);
  }
}

uint64_t Inputs::integer(Port port) const {
  const DataType type = problem_.layout(port).type;
  const uint64_t bits = read_bits(buffer(port), type, 0);
  return type == DataType::Int32 ? static_cast<int32_t>(bits) : bits;
}

void Inputs::draw_dropout_mask(Head head, int64_t row, int64_t first_key, std::span<double> mask) const {
  const double threshold = std::trunc((*problem_.attributes().dropout_probability - 0.5F) * 0x1p32F);
  const uint64_t seed = integer(Port::Seed);
  const uint64_t flat_row = (head.batch * problem_.q_heads + head.index) * problem_.max_queries + row;
  const uint64_t first_counter = integer(Port::Offset) + flat_row * ((problem_.max_keys + 3) / 4);
  std::array<uint32_t, 4> words{};
  for (int64_t at = 0; at < std::ssize(mask); ++at) {
    const int64_t key = first_key + at;
    if (at == 0 || key % 4 == 0) words = philox(seed, first_counter + key / 4);
    mask[at] = static_cast<int32_t>(words[key % 4]) > threshold ? 1 : 0;
  }
}

}  // namespace attest::fast
