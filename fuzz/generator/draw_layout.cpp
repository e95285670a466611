// Where the elements lie: axis orders, gaps, pages, alignment, and offsets that pass 32 bits.
#include <algorithm>

#include "attest/fuzz/generator/draws.hpp"
#include "attest/reference/graph_rules.hpp"
#include "attest/reference/support/arithmetic.hpp"

namespace attest::generator {
namespace {

bool is_row_statistic(Port port) { return facts_of(port).dims[3] == Extent::One; }

// Heads and columns.
std::pair<int64_t, int64_t> token_shape(const Blueprint& blueprint, Port port) {
  const Index4 dims = dims_of(port, blueprint);
  return {dims[1], dims[3]};
}

int element_size(const Blueprint& blueprint, Port port) {
  if (is_row_statistic(port)) return sizeof(float);
  const bool is_input = facts_of(port).elements == Elements::Operand || port == Port::DO;
  return size_of(is_input ? blueprint.type_of(port) : blueprint.output_type.value_or(blueprint.type));
}

AxisOrder draw_order(Random& random) {
  using enum AxisOrder;
  return random.pick({BHSD, BHSD, BHSD, BSHD, BSHD, BSHD, SBHD, HBSD});
}

// `awkward` allows what vector loads cannot do: odd strides, strided columns and a weakly aligned base.
Arrangement draw_arrangement(Random& random, const Blueprint& blueprint, Port port, bool awkward) {
  Arrangement arrangement{draw_order(random)};
  // Many kernels can place statistics only one way; keep to it often, or few graphs with them would be served.
  if (is_row_statistic(port) && random.chance(0.5)) return {};
  const int64_t unit = awkward ? 1 : 16;
  for (size_t axis = 0; axis < 3; ++axis) {
    if (random.chance(0.2)) arrangement.padding[axis] = unit * random.between(1, 5);
  }
  if (arrangement.order == AxisOrder::BSHD && random.chance(0.2)) {
    const auto [heads, columns] = token_shape(blueprint, port);
    arrangement.padding[2] = 2 * heads * columns;  // as one third of a packed QKV
  }
  if (awkward && random.chance(0.15)) arrangement.order = AxisOrder::BHDS;
  if (awkward && random.chance(0.15)) arrangement.padding[3] = 1;
  if (random.chance(0.2)) arrangement.alignment = awkward ? element_size(blueprint, port) : 256;
  return arrangement;
}

Packing draw_packing(Random& random) {
  Packing packing{
      .with_lengths = random.chance(0.6), .row_offsets = random.chance(0.5), .wide_offsets = random.chance(0.2)};
  if (random.chance(0.25)) packing.first_row = random.between(1, 40);
  if (random.chance(0.4)) packing.gap = random.between(1, 40);
  packing.shuffled = random.chance(0.25);
  return packing;
}

Paging draw_paging(const KernelProfile& profile, Random& random) {
  const int64_t page_size = profile.page_sizes.empty() ? random.pick({1, 3, 8, 16, 16, 24, 32, 64, 128, 256})
                                                       : random.pick(profile.page_sizes);
  return {.page_size = page_size,
          .first_page = random.between(0, 1),
          .spare_pages = random.between(0, 3),
          .shuffled = random.chance(0.8)};
}

void draw_pagings(const KernelProfile& profile, Random& random, Blueprint& blueprint) {
  blueprint.k_paging = blueprint.v_paging = draw_paging(profile, random);
  blueprint.shared_table = random.chance(0.6);
  const double choice = random.unit();
  if (choice < 0.15) blueprint.v_paging = draw_paging(profile, random);
  if (choice > 0.9) (random.chance(0.5) ? blueprint.k_paging : blueprint.v_paging).reset();
}

// Makes the last index of one axis of a dense tensor start at about `elements`.
void stretch_axis(Blueprint& blueprint, Port port, size_t axis, int64_t elements) {
  const bool is_query_side = length_port_of(port) == Port::SeqLenQ;
  const std::array extents{blueprint.batches, token_shape(blueprint, port).first,
                           is_query_side ? blueprint.max_queries : blueprint.max_keys};
  Arrangement& arrangement = blueprint.arrangements[port];
  // The axis goes outermost, so that the other strides stay small.
  if (axis != 0 || arrangement.order == AxisOrder::SBHD || arrangement.order == AxisOrder::HBSD) {
    arrangement.order = std::array{AxisOrder::BSHD, AxisOrder::HBSD, AxisOrder::SBHD}.at(axis);
  }
  arrangement.padding[axis] = round_up(elements / std::max<int64_t>(extents.at(axis) - 1, 1), 64);
}

void push_far(Random& random, Blueprint& blueprint, Port port, size_t axis, int64_t elements) {
  const auto [heads, columns] = token_shape(blueprint, port);
  const bool is_query_side = length_port_of(port) == Port::SeqLenQ;
  const Features features = blueprint.features;
  if (!is_query_side && features.has(Feature::Paged)) {
    for (auto* paging : {&blueprint.k_paging, &blueprint.v_paging}) {
      if (*paging)
        (*paging)->first_page = std::min<int64_t>(elements / (heads * columns * (*paging)->page_size), 1 << 30);
    }
  } else if (features.has(is_query_side ? Feature::RaggedQ : Feature::RaggedKv) && axis != 1) {
    Packing& packing = is_query_side ? blueprint.q_packing : blueprint.kv_packing;
    const int64_t rows = elements / (heads * columns);
    const bool by_gaps = packing.with_lengths && blueprint.batches > 1 && random.chance(0.5);
    (by_gaps ? packing.gap : packing.first_row) = by_gaps ? rows / (blueprint.batches - 1) : rows;
    blueprint.arrangements[port].order = AxisOrder::BSHD;
  } else {
    stretch_axis(blueprint, port, axis, elements);
  }
}

// Rows that are one row, as from expand(), or that overlap, as from unfold().
void fold_rows(Random& random, Blueprint& blueprint) {
  const Port port = random.pick({Port::Q, Port::K, Port::V});
  const auto [heads, columns] = token_shape(blueprint, port);
  const int64_t stride = random.chance(0.5) ? 0 : columns / 32 * 16;
  blueprint.arrangements[port] = {AxisOrder::SBHD, {0, 0, stride - blueprint.batches * heads * columns, 0}};
}

// Page numbers are multiplied in 16, 24 or 32 bits, and so are their offsets.
void draw_far_pages(Random& random, Blueprint& blueprint) {
  const auto [heads, columns] = token_shape(blueprint, Port::K);
  const int64_t page_size = blueprint.k_paging.value_or(Paging()).page_size;
  const int64_t page_bytes = heads * page_size * columns * element_size(blueprint, Port::K);
  const int64_t line =
      random.pick({int64_t{1} << 16, int64_t{1} << 23, int64_t{1} << 24, (int64_t{1} << 32) / page_bytes});
  // The line falls at one of the pages in use.
  const int64_t first = std::max<int64_t>(line - random.between(0, divide_up(blueprint.max_keys, page_size) - 1), 0);
  for (auto* paging : {&blueprint.k_paging, &blueprint.v_paging}) {
    if (*paging) (*paging)->first_page = first;
  }
}

// The edges that most cases must go without, since each is refused or got wrong by many kernels.
void draw_rare_offsets(Random& random, Blueprint& blueprint) {
  const double choice = random.unit();
  if (blueprint.features.has(Feature::Paged) && choice < 0.12) return draw_far_pages(random, blueprint);
  if (blueprint.features.has(Feature::Bias) && choice > 0.9) {
    const size_t axis = blueprint.batches > 1 && !blueprint.bias_broadcast[0] ? 0 : 1;
    blueprint.arrangements[Port::Bias].padding[axis] =
        (int64_t{1} << 32) / std::max<int64_t>(dims_of(Port::Bias, blueprint)[axis] - 1, 1);
  } else if (choice > 0.98) {
    // A stride that itself passes 31 or 32 bits.
    const Port port = random.pick(token_ports(blueprint));
    const int64_t bytes = random.pick({2, 3, 4, 5, 9}) * (int64_t{1} << 30);
    blueprint.arrangements[port] = {AxisOrder::BSHD, {bytes / element_size(blueprint, port), 0, 0, 0}};
  }
}

}  // namespace

std::vector<Port> token_ports(const Blueprint& blueprint) {
  using enum Port;
  std::vector<Port> ports{Q, K, V, O};
  const Features features = blueprint.features;
  if (features.has(Feature::Backward)) {
    ports.insert(ports.end(), {Stats, DO, DQ, DK, DV});
    return ports;
  }
  if (features.has(Feature::Stats)) ports.push_back(Stats);
  if (features.has(Feature::MaxSumExp)) ports.insert(ports.end(), {Max, SumExp});
  return ports;
}

void draw_layout(const Aim& aim, Random& random, Blueprint& blueprint) {
  const bool alike = random.chance(0.35);
  const bool awkward = random.chance(0.15);
  const AxisOrder common = draw_order(random);
  for (const Port port : token_ports(blueprint)) {
    const bool follows = alike && !is_row_statistic(port);
    blueprint.arrangements[port] = follows ? Arrangement{common} : draw_arrangement(random, blueprint, port, awkward);
  }
  for (const Port port : {Port::Bias, Port::DBias, Port::DropoutMask, Port::BlockMask, Port::Sink, Port::SeqLenQ,
                          Port::SeqLenKv, Port::PageTableK, Port::PageTableV}) {
    if (!alike && random.chance(0.15))
      blueprint.arrangements[port].padding = {random.between(0, 3), random.between(0, 3)};
  }
  blueprint.q_packing = draw_packing(random);
  blueprint.kv_packing = draw_packing(random);
  if (random.chance(0.8)) blueprint.kv_packing.with_lengths = blueprint.q_packing.with_lengths;
  draw_pagings(aim.profile, random, blueprint);
  for (auto* paging : {&blueprint.k_paging, &blueprint.v_paging}) {
    if (*paging) (*paging)->page_size = aim.pinned(kPageSize, (*paging)->page_size);
  }
  blueprint.placement = {.exact_alignment = random.chance(0.2), .straddle = random.chance(0.5)};
  if (random.chance(0.03)) fold_rows(random, blueprint);
  for (Packing* packing : {&blueprint.q_packing, &blueprint.kv_packing}) {
    if (random.chance(0.2)) packing->spare_rows = random.pick({1, 7, 300});
  }
  // Launchers take a latent cache and its queries in one layout only.
  if (aim.profile.required.has(Feature::View) && random.chance(0.9)) {
    for (const Port port : token_ports(blueprint)) blueprint.arrangements[port] = {AxisOrder::BSHD};
  }
}

void draw_huge_offsets(const Aim& aim, Random& random, Blueprint& blueprint) {
  // A serving cache is often larger than 4 GiB, and each slot of a tile has address code of its own.
  const bool is_paged = blueprint.features.has(Feature::Paged);
  if (!aim.space.huge_offsets) return;
  if (!random.chance(is_paged ? 0.3 : 0.15)) return draw_rare_offsets(random, blueprint);
  const size_t axis = random.pick({0, 0, 0, 1, 1, 2});
  // Launchers often pass a stride in 32 bits, so a far offset needs several steps of a smaller one.
  if (axis == 0 && blueprint.max_queries * blueprint.max_keys * blueprint.q_heads <= 1 << 18) {
    blueprint.batches = std::min(std::max(blueprint.batches, random.between(3, 6)), aim.space.max_batches);
  }
  const int64_t line = int64_t{1} << random.pick({24, 31, 31, 32, 32, 32});
  const bool in_bytes = random.chance(0.7);
  // The line falls before the last index, or inside the data that starts there.
  const int64_t reach = random.chance(0.7) ? line + random.between(0, line / 4) : line - random.between(0, 1 << 14);

  const std::vector<Port> ports = token_ports(blueprint);
  const Port chosen = is_paged && random.chance(0.5) ? Port::K : random.pick(ports);
  // Some kernels take one stride for all tensors of the queries, and one for those of the keys.
  const double spread = random.unit();
  for (const Port port : ports) {
    const bool follows = spread < (length_port_of(port) == length_port_of(chosen) ? 0.55 : 0.25);
    if (port != chosen && (!follows || is_row_statistic(port))) continue;
    push_far(random, blueprint, port, axis, in_bytes ? reach / element_size(blueprint, port) : reach);
  }
}

}  // namespace attest::generator
