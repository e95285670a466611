// The ports of an SDPA node, each described once. Parsing, validation, blueprints and engines read this table.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string_view>

#include "attest/reference/cases/recipe.hpp"
#include "attest/reference/feature.hpp"
#include "attest/reference/support/arithmetic.hpp"

namespace attest {

enum class Direction { Forward, Backward };

// A port's number is its usual uid, which seeds its data, so a new port goes at the end.
enum class Port {
  Q,
  K,
  V,
  Bias,
  Scale,
  SeqLenQ,
  SeqLenKv,
  Seed,
  Offset,
  DropoutMask,
  DropoutScale,
  DropoutScaleInv,
  PageTableK,
  PageTableV,
  BlockMask,
  Sink,
  DescaleQ,
  DescaleK,
  DescaleV,
  DescaleS,
  ScaleS,
  ScaleO,
  O,
  Stats,
  Max,
  SumExp,
  RngDump,
  AmaxS,
  AmaxO,
  DO,
  DQ,
  DK,
  DV,
  DBias,
  DSink,
  CuSeqLenQ,
  CuSeqLenKv,
};
inline constexpr int kPortCount = static_cast<int>(Port::CuSeqLenKv) + 1;

inline constexpr std::array kOperands{Port::Q, Port::K, Port::V};

enum class Role { Absent, Input, Output };

// What decides the extent of an axis.
enum class Extent {
  One,
  Batches,
  BatchesAndOne,
  QHeads,
  KHeads,
  VHeads,
  Queries,
  Keys,
  QkDim,
  VDim,
  QueryTiles,    // of a block mask
  KeyTileBytes,  // likewise
};

// The types that a port takes.
enum class Elements { Operand, Floating, Float, Descale, Bias, Sink, Bits, Integers, PageNumbers };

struct PortFacts {
  std::string_view name;  // hipDNN's, without `_tensor_uid`
  Role forward;
  Role backward;
  int rule;  // of the contract, for its dims and type
  std::array<Extent, 4> dims;
  Elements elements;
  std::optional<Feature> feature;  // that is in use if the port is
  size_t broadcast_axes = 0;       // so many leading axes may have extent 1, and the rank may then be lower
  Recipe recipe;                   // of an input for which the case has none
  std::optional<Port> needs;
  std::optional<Port> serves;     // the operand of a descale or a page table, or the lengths that running sums replace
  bool is_always_written = true;  // hipDNN's reader wants a null for each unused port that all its versions know

  bool holds_integers() const { return elements == Elements::Integers || elements == Elements::PageNumbers; }
};

std::span<const Port> all_ports();
const PortFacts& facts_of(Port port);
inline std::string_view name_of(Port port) { return facts_of(port).name; }
std::optional<Port> port_named(std::string_view name);
Role role_of(Port port, Direction direction);

// The length tensor that governs a port's rows (rule 18), if any does.
std::optional<Port> length_port_of(Port port);
constexpr Port running_sums_of(Port lengths) { return lengths == Port::SeqLenQ ? Port::CuSeqLenQ : Port::CuSeqLenKv; }
constexpr Port descale_of(Port operand) {
  return operand == Port::Q ? Port::DescaleQ : operand == Port::K ? Port::DescaleK : Port::DescaleV;
}

// The dims of a port that does not broadcast, for a Problem or a Blueprint.
template <class Sizes>
Index4 dims_of(Port port, const Sizes& sizes) {
  const std::array extents{int64_t{1},
                           sizes.batches,
                           sizes.batches + 1,
                           sizes.q_heads,
                           sizes.k_heads,
                           sizes.v_heads,
                           sizes.max_queries,
                           sizes.max_keys,
                           sizes.qk_dim,
                           sizes.v_dim,
                           divide_up(sizes.max_queries, 128),
                           divide_up(sizes.max_keys, 1024)};
  Index4 dims{};
  for (size_t axis = 0; axis < 4; ++axis) dims[axis] = extents[static_cast<size_t>(facts_of(port).dims[axis])];
  return dims;
}

}  // namespace attest
