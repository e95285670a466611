// The exact oracle's own reading of sizes, lengths, addresses and masks. It works from the graph as written and from
// the buffers, and shares nothing with Layout, Band or Problem, so that one mistake cannot be made in both oracles.
#pragma once

#include "attest/reference/graph.hpp"
#include "attest/reference/tensor_data.hpp"

namespace attest::exact {

class GraphReader {
 public:
  GraphReader(const Graph& graph, const TensorData& data, bool mask_from_rng_dump)
      : graph_(graph), data_(data), mask_from_rng_dump_(mask_from_rng_dump) {}

  const Attributes& attributes() const { return graph_.attributes; }
  bool has(Port port) const { return graph_.has(port); }
  DataType type(Port port) const { return graph_.find(port)->type; }
  // Lower ranks count as having leading axes of extent 1.
  int64_t extent(Port port, int axis) const;
  int64_t head_of(Port port, int64_t q_head) const { return q_head / (extent(Port::Q, 1) / extent(port, 1)); }

  int64_t queries(int64_t batch) const;
  int64_t keys(int64_t batch) const;

  // Broadcasts along axes of extent 1.
  double element(Port port, const Index4& at) const;
  double element_or(Port port, double otherwise, const Index4& at = {}) const {
    return has(port) ? element(port, at) : otherwise;
  }
  // Of an element of Q, K or V; 1 if it has none.
  double descale(Port operand, const Index4& at) const;

  // These two take the batch, the head, the query and the key.
  bool is_visible(const Index4& at) const;
  double dropout_mask(const Index4& at) const;
  double seeded_dropout_probability() const;  // zero if dropout is not seeded

 private:
  uint64_t bits(const Tensor& tensor, int64_t offset) const;
  int64_t integer(const Tensor& tensor, int64_t offset) const;
  int64_t origin(const Tensor& tensor, int64_t batch) const;
  int64_t address(const Tensor& tensor, Index4 at) const;
  const Tensor* page_table(Port port) const;
  Index4 stored_index(Port port, const Index4& at) const;
  int64_t length(Port lengths, Port sums, std::initializer_list<Port> side, int64_t batch, int64_t longest) const;
  int64_t max_keys() const;
  bool is_in_band(int64_t batch, int64_t query, int64_t key) const;

  const Graph& graph_;
  const TensorData& data_;
  bool mask_from_rng_dump_;
};

}  // namespace attest::exact
