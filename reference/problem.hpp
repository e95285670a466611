#pragma once

#include <array>
#include <cstdint>
#include <numeric>
#include <optional>
#include <vector>

#include "attest/reference/band.hpp"
#include "attest/reference/cases/case.hpp"
#include "attest/reference/layout.hpp"

namespace attest {

enum class Dropout { None, Mask, Philox };

// A case that keeps the contract, with every default, length and address worked out. It holds no tensor data,
// and is cheap to make however large the tensors are.
struct Problem {
  Case spec;

  int64_t batches = 0;
  int64_t q_heads = 0;
  int64_t k_heads = 0;
  int64_t v_heads = 0;
  int64_t max_queries = 0;  // Sq
  int64_t max_keys = 0;     // Skv, by rule 24 if paged
  int64_t qk_dim = 0;
  int64_t v_dim = 0;
  std::vector<int64_t> queries;  // live, per batch
  std::vector<int64_t> keys;
  Band band;
  double scale = 1;  // from the attribute or the tensor
  Dropout dropout = Dropout::None;
  std::array<std::optional<Layout>, kPortCount> layouts;

  const Graph& graph() const { return spec.graph; }
  const Attributes& attributes() const { return spec.graph.attributes; }
  bool is_backward() const { return spec.graph.direction == Direction::Backward; }
  bool has(Port port) const { return spec.graph.has(port); }
  // These three need has(port).
  const Layout& layout(Port port) const { return layouts[static_cast<size_t>(port)].value(); }
  const Tensor& tensor(Port port) const { return *spec.graph.find(port); }
  Recipe recipe(Port port) const;  // the case's, the baked value, or the port's default

  int64_t k_head_of(int64_t q_head) const { return q_head / (q_heads / k_heads); }
  int64_t v_head_of(int64_t q_head) const { return q_head / (q_heads / v_heads); }
  // The fewest neighbouring query heads that share no K or V head with any other.
  int64_t head_group_size() const { return q_heads / std::gcd(k_heads, v_heads); }
  KeyRange visible_keys(int64_t batch, int64_t query) const { return band.visible(query, queries[batch], keys[batch]); }
  KeyRange hidden_keys(int64_t batch, int64_t query) const {
    return band.gap(query, queries[batch], keys[batch]);
  }  // among those
  // Whether an operand's descale is anything but one fp32 number for a batch and KV head (rule 36).
  bool has_block_descale(Port operand) const;
  std::vector<Port> ports(Role role) const;  // the ones in use
};

// Throws InvalidGraph with the broken rule, or Unsupported for what attest cannot represent.
Problem resolve(Case spec);

// The first half of resolve(), which needs no lengths, offsets or tables: it fills the sizes alone.
Problem resolve_sizes(Case spec);

Recipe default_recipe(const Graph& graph, Port port);

// Part of a problem that is too large to run whole. Empty means everything. A backward sample lists all rows
// of whole batch and KV-head groups.
struct RowRange {
  int64_t batch = 0;
  int64_t head = 0;  // of Q
  int64_t begin = 0;
  int64_t end = 0;

  bool operator==(const RowRange&) const = default;
};
using Sample = std::vector<RowRange>;

}  // namespace attest
