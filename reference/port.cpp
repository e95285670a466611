#include "attest/reference/port.hpp"

#include "attest/reference/support/names.hpp"

namespace attest {
namespace {

using enum Extent;
using enum Elements;
using Dims = std::array<Extent, 4>;
using F = Feature;

constexpr Role kIn = Role::Input;
constexpr Role kOut = Role::Output;
constexpr Role kNone = Role::Absent;

constexpr Dims kQ{Batches, QHeads, Queries, QkDim};
constexpr Dims kK{Batches, KHeads, Keys, QkDim};
constexpr Dims kV{Batches, VHeads, Keys, VDim};
constexpr Dims kO{Batches, QHeads, Queries, VDim};
constexpr Dims kRows{Batches, QHeads, Queries, One};
constexpr Dims kScores{Batches, QHeads, Queries, Keys};
constexpr Dims kScalar{One, One, One, One};
constexpr Dims kPerBatch{Batches, One, One, One};
constexpr Dims kSums{BatchesAndOne, One, One, One};
constexpr Dims kPerHead{One, QHeads, One, One};
constexpr Dims kPerKHead{Batches, KHeads, One, One};
constexpr Dims kPerVHead{Batches, VHeads, One, One};
constexpr Dims kTiles{Batches, QHeads, QueryTiles, KeyTileBytes};

std::array<PortFacts, kPortCount> make_table() {
  const Recipe usual;
  const Recipe near_one = Recipe::uniform(0.5, 2);
  const Recipe counter = Recipe::uniform(0, 0x1p31);
  const Recipe mostly_kept{.kind = Recipe::Kind::Sprinkled, .lo = 0, .hi = 0, .value = 1, .density = 0.8};
  return std::to_array<PortFacts>({
      {"q", kIn, kIn, 0, kQ, Operand},
      {"k", kIn, kIn, 0, kK, Operand},
      {"v", kIn, kIn, 0, kV, Operand},
      {"attn_mask", kIn, kIn, 9, kScores, Bias, F::Bias, 4},
      {"scale", kIn, kIn, 2, kScalar, Floating, F::ScaleTensor, 4, Recipe::uniform(0.1, 1)},
      {"seq_len_q", kIn, kIn, 6, kPerBatch, Integers},
      {"seq_len_kv", kIn, kIn, 6, kPerBatch, Integers},
      {"seed", kIn, kIn, 13, kScalar, Integers, {}, 4, counter},
      {"offset", kIn, kIn, 13, kScalar, Integers, {}, 4, counter},
      {"dropout_mask", kIn, kIn, 13, kScores, Floating, {}, 2, mostly_kept},
      {"dropout_scale", kIn, kIn, 13, kScalar, Floating, {}, 4, Recipe::fixed(1.25)},
      {"dropout_scale_inv", kNone, kIn, 13, kScalar, Floating, {}, 4, Recipe::fixed(0.8)},
      {"page_table_k", kIn, kNone, 23, kPerBatch, PageNumbers, F::Paged, 0, usual, {}, Port::K},
      {"page_table_v", kIn, kNone, 23, kPerBatch, PageNumbers, F::Paged, 0, usual, {}, Port::V},
      {"block_mask", kIn, kNone, 12, kTiles, Bits, F::BlockMask, 0, Recipe::uniform(0, 256)},
      {"sink_token", kIn, kIn, 11, kPerHead, Sink, F::Sink},
      {"descale_q", kIn, kNone, 14, kPerKHead, Descale, F::Descale, 4, near_one, {}, Port::Q},
      {"descale_k", kIn, kNone, 14, kPerKHead, Descale, F::Descale, 4, near_one, {}, Port::K},
      {"descale_v", kIn, kNone, 14, kPerVHead, Descale, F::Descale, 4, near_one, {}, Port::V},
      {"descale_s", kIn, kNone, 14, kScalar, Float, F::ScaleS, 4, Recipe::fixed(1.0 / 128), Port::ScaleS},
      {"scale_s", kIn, kNone, 14, kScalar, Float, F::ScaleS, 4, Recipe::fixed(128), Port::DescaleS},
      {"scale_o", kIn, kNone, 14, kScalar, Float, F::ScaleO, 4, near_one},
      {"o", kOut, kIn, 0, kO, Floating},
      {"stats", kOut, kIn, 7, kRows, Float},
      {"max", kOut, kNone, 7, kRows, Float, F::MaxSumExp},
      {"sum_exp", kOut, kNone, 7, kRows, Float, F::MaxSumExp},
      {"rng_dump", kOut, kOut, 13, kScores, Floating, F::RngDump},
      {"amax_s", kOut, kNone, 14, kScalar, Float, F::Amax, 4},
      {"amax_o", kOut, kNone, 14, kScalar, Float, F::Amax, 4},
      {"do", kNone, kIn, 0, kO, Floating},
      {"dq", kNone, kOut, 0, kQ, Floating},
      {"dk", kNone, kOut, 0, kK, Floating},
      {"dv", kNone, kOut, 0, kV, Floating},
      {"dbias", kNone, kOut, 29, kScores, Bias, F::BiasGradient, 4, usual, Port::Bias},
      {"dsink_token", kNone, kOut, 30, kPerHead, Sink, F::SinkGradient, 0, usual, Port::Sink},
      {"cu_seq_len_q", kIn, kIn, 39, kSums, Integers, F::CuSeqLen, 0, usual, {}, Port::SeqLenQ, false},
      {"cu_seq_len_kv", kIn, kIn, 39, kSums, Integers, F::CuSeqLen, 0, usual, {}, Port::SeqLenKv, false},
  });
}

constexpr auto kAllPorts = enum_values<Port, kPortCount>();

}  // namespace

std::span<const Port> all_ports() { return kAllPorts; }

const PortFacts& facts_of(Port port) {
  static const std::array<PortFacts, kPortCount> kTable = make_table();
  return kTable[static_cast<size_t>(port)];
}

std::optional<Port> port_named(std::string_view name) {
  for (const Port port : kAllPorts) {
    if (name_of(port) == name) return port;
  }
  return std::nullopt;
}

Role role_of(Port port, Direction direction) {
  return direction == Direction::Forward ? facts_of(port).forward : facts_of(port).backward;
}

std::optional<Port> length_port_of(Port port) {
  const Dims& dims = facts_of(port).dims;
  if (dims[2] == Keys) return Port::SeqLenKv;
  return dims[2] == Queries && dims[3] != Keys ? std::optional(Port::SeqLenQ) : std::nullopt;
}

}  // namespace attest
