#include "attest/kernels/engines/aiter/mx_layouts.hpp"

#include "attest/kernels/engines/aiter/sequences.hpp"
#include "attest/kernels/engines/aiter/tokens.hpp"

namespace attest::aiter {
namespace {

constexpr int64_t kTile = 128;  // keys
constexpr int64_t kBlocks = kV4HeadSize / kMxBlock;
// A tile of fp6 K is its values, a gap, and two images of its descales.
constexpr int64_t kFp6DescalesAt = 16384;
constexpr int64_t kFp6TileBytes = kFp6DescalesAt + 1024;
constexpr int64_t kValueSlack = 256;  // bytes that the quantisers add to a buffer, for loads that overshoot
constexpr int64_t kSlack = 64;
constexpr uint8_t kDescaleOfZeros = 85;  // that fp4 V gets for a block of padding

using Block = std::array<uint8_t, kMxBlock>;

class Packer {
 public:
  Packer(const Problem& problem, Port port, const TensorData* data)
      : problem_(problem),
        port_(port),
        layout_(problem.layout(port)),
        data_(data),
        bits_(layout_.type == DataType::Fp4E2M1   ? 4
              : layout_.type == DataType::Fp6E2M3 ? 6
                                                  : 8),
        rows_(layout_.shape[2]),
        tiles_(tiles(rows_, kTile)) {}

  bool packs_values() const { return bits_ < 8; }

  Operand value_strides() const {
    const auto heads = static_cast<uint64_t>(problem_.q_heads);
    const uint64_t row = kV4HeadSize * bits_ / 8;
    if (port_ == Port::Q) return {{}, rows_ * heads * row, row, heads * row};
    const uint64_t tile = port_ == Port::K && bits_ == 6 ? kFp6TileBytes : kTile * row;
    return {{}, heads * tiles_ * tile, tiles_ * tile, tile / kTile};
  }

  SparseBuffer blank_values() const {
    const int64_t slack = bits_ == 6 && port_ != Port::Q ? kValueSlack : port_ == Port::V ? kSlack : 0;
    // Only the quantiser of fp4 K leaves the end of the last tile as it finds it.
    const bool is_cleared =
        port_ != Port::K || bits_ == 6 || (data_ != nullptr && data_->at(layout_.uid).poison() == 0);
    return SparseBuffer(problem_.batches * value_strides().batch + slack, is_cleared ? 0 : ~uint64_t{0});
  }

  Operand descale_strides(Scaling scaling) const {
    const auto heads = static_cast<uint64_t>(problem_.q_heads);
    if (port_ != Port::V) return {{}, rows_ * heads * kBlocks, kBlocks, heads * kBlocks};
    const uint64_t head = scaling == Scaling::PerChannel ? kV4HeadSize * sizeof(float) : tiles_ * kTile * kBlocks;
    return {{}, heads * head, head};
  }

  SparseBuffer blank_descales(Scaling scaling) const {
    return SparseBuffer(
        problem_.batches * descale_strides(scaling).batch + (port_ == Port::K && bits_ == 6 ? kSlack : 0), 0);
  }

  void pack_head(int64_t batch, int64_t head, Scaling scaling, SparseBuffer& values, SparseBuffer& descales) {
    head_ = {batch, head};
    values_ = &values;
    descales_ = &descales;
    first_value_ = static_cast<int64_t>(batch * value_strides().batch + head * value_strides().head);
    first_descale_ =
        static_cast<int64_t>(batch * descale_strides(scaling).batch + head * descale_strides(scaling).head);
    codes_.resize(packs_values() ? rows_ * kV4HeadSize : 0);
    for (int64_t row = 0; packs_values() && row < rows_; ++row) {
      read_stored_row(layout_, *data_, {batch, head, row, 0},
                      std::as_writable_bytes(std::span(codes_).subspan(row * kV4HeadSize, kV4HeadSize)));
    }
    if (scaling == Scaling::PerChannel) return pack_channel_descales();
    if (port_ != Port::V) return pack_rows();
    for (int64_t first = 0; first < tiles_ * kTile; first += kMxBlock)
      bits_ == 4 ? pack_fp4_columns(first) : pack_fp6_columns(first);
  }

 private:
  uint8_t code(int64_t row, int64_t column) const { return codes_[row * kV4HeadSize + column]; }

  uint8_t exponent(int64_t row, int64_t column) const {
    return encode(DataType::E8M0, read_descale(problem_, *data_, port_, {head_.first, head_.second, row, column}));
  }

  // Bytes `from` up to `to` of the block's codes, which lie one after another from the lowest bit on.
  void store(const Block& block, int64_t offset, size_t from = 0, size_t to = kMxBlock) const {
    std::array<uint8_t, kMxBlock + 1> bytes{};
    for (size_t index = 0; index < block.size(); ++index) {
      const unsigned shifted = (block[index] & ((1U << bits_) - 1)) << (index * bits_ % 8);
      bytes[index * bits_ / 8] |= shifted & 0xFF;
      bytes[index * bits_ / 8 + 1] |= shifted >> 8;
    }
    values_->write(first_value_ + offset,
                   std::as_bytes(std::span(bytes).subspan(from, std::min<size_t>(to, kMxBlock * bits_ / 8) - from)));
  }

  void store_descale(int64_t offset, uint8_t bits) const {
    write_bits(*descales_, DataType::E8M0, first_descale_ + offset, bits);
  }

  void pack_channel_descales() const {
    for (int64_t column = 0; column < kV4HeadSize; ++column) {
      const double descale = read_descale(problem_, *data_, port_, {head_.first, head_.second, 0, column});
      write_bits(*descales_, DataType::Float, first_descale_ / 4 + column, encode(DataType::Float, descale));
    }
  }

  void pack_rows() const {
    for (int64_t row = 0; row < rows_; ++row) {
      for (int64_t index = 0; index < kBlocks; ++index) {
        store_descale(row * problem_.q_heads * kBlocks + index, exponent(row, index * kMxBlock));
        if (packs_values()) pack_row_block(row, index);
      }
    }
  }

  void pack_row_block(int64_t row, int64_t index) const {
    Block block{};
    // In fp6 the two halves of a block take turns.
    for (int64_t at = 0; at < kMxBlock; ++at)
      block[at] = code(row, index * kMxBlock + (bits_ == 4 ? at : at / 2 + at % 2 * 16));
    if (port_ == Port::Q)
      return store(block, row * static_cast<int64_t>(value_strides().row) + index * kMxBlock * bits_ / 8);
    const int64_t key = row % kTile;
    if (bits_ == 4) return store(block, row / kTile * kTile * 64 + index * 2048 + key * 16);
    // Each lane loads the first 16 bytes of its block, and then the other 8.
    const int64_t tile = row / kTile * kFp6TileBytes;
    const int64_t lane = (key / 32 * 2 + index / 2) * 64 + index % 2 * 32 + key % 32;
    store(block, tile + lane * 16, 0, 16);
    store(block, tile + 8192 + lane * 8, 16);
    store_fp6_descale(row, index, 0);
    // The second image is the first, shifted by a byte.
    if (row > 0 || index > 0) store_fp6_descale(row, index, 1);
  }

  void store_fp6_descale(int64_t row, int64_t index, int64_t image) const {
    const int64_t shifted = row * kBlocks + index - image;
    const int64_t key = shifted / kBlocks % kTile;
    const int64_t lane = key % 16 * 4 + key / 32;
    const int64_t offset = shifted / kBlocks / kTile * kFp6TileBytes + kFp6DescalesAt + image * 512 +
                           key % 32 / 16 * 256 + lane * 4 + shifted % kBlocks;
    write_bits(*values_, DataType::E8M0, first_value_ + offset, exponent(row, index * kMxBlock));
  }

  // Where a column's descale for the 32 keys from `first` lies.
  static int64_t column_descale_at(int64_t first, int64_t column) {
    return first * kBlocks + column % kMxBlock * kBlocks + column / kMxBlock;
  }

  // Keys lie in the order in which the first product leaves the weights.
  void pack_fp4_columns(int64_t first) const {
    for (int64_t key = 0; key < kMxBlock && first + key < rows_; ++key) {
      const int64_t position = first % 64 + 4 * (key / 8) + 16 * (key / 4 % 2) + key % 4;
      for (int64_t index = 0; index < kBlocks; ++index) {
        Block block{};
        for (int64_t at = 0; at < kMxBlock; ++at) block[at] = code(first + key, index * kMxBlock + at);
        store(block, first / kTile * 8192 + (2 * index + first % kTile / 64) * 1024 + position * 16);
      }
    }
    for (int64_t column = 0; column < kV4HeadSize; ++column) {
      store_descale(column_descale_at(first, column), first < rows_ ? exponent(first, column) : kDescaleOfZeros);
    }
  }

  // The last key fills the last tile.
  void pack_fp6_columns(int64_t first) const {
    for (int64_t column = 0; column < kV4HeadSize; ++column) {
      Block block{};
      for (int64_t at = 0; at < kMxBlock; ++at)
        block[at] = code(std::min(first + 8 * (at % 16 / 4) + at % 4 + 4 * (at / 16), rows_ - 1), column);
      const int64_t lane = (column / kMxBlock * 2 + first % kTile / 64) * 64 + first % 64 + column % kMxBlock;
      store(block, first / kTile * 12288 + lane * 24);
      store_descale(column_descale_at(first, column), exponent(std::min(first, rows_ - 1), column));
    }
  }

  const Problem& problem_;
  const Port port_;
  const Layout& layout_;
  const TensorData* data_;
  const int64_t bits_;
  const int64_t rows_;
  const int64_t tiles_;

  std::pair<int64_t, int64_t> head_;
  std::vector<uint8_t> codes_;
  SparseBuffer* values_ = nullptr;
  SparseBuffer* descales_ = nullptr;
  int64_t first_value_ = 0;
  int64_t first_descale_ = 0;
};

}  // namespace

ScaledOperand add_scaled_operand(Plan& plan, const Problem& problem, Port port, Scaling scaling, const TensorData* data,
                                 const Sample& sample) {
  ScaledOperand scaled{operand(problem, port), {scalar_descale(problem, port)}};
  if (scaling == Scaling::PerTensor) return scaled;
  Packer packer(problem, port, data);
  SparseBuffer values = packer.packs_values() ? packer.blank_values() : SparseBuffer();
  SparseBuffer descales = packer.blank_descales(scaling);
  if (data != nullptr) {
    for (const auto& [batch, head] : sampled_heads(problem, sample))
      packer.pack_head(batch, head, scaling, values, descales);
  }
  const std::string name(name_of(port));
  scaled.descales = packer.descale_strides(scaling);
  scaled.descales.buffer = add_scratch(plan, {name + "_descale", std::move(descales), false});
  if (!packer.packs_values()) return scaled;
  scaled.values = packer.value_strides();
  scaled.values.buffer = add_scratch(plan, {name + "_packed", std::move(values), false});
  return scaled;
}

}  // namespace attest::aiter
