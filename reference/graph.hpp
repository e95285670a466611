// One hipDNN SDPA node and its tensors, as written. Problem (problem.hpp) validates it and says what it means.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "attest/reference/number_format.hpp"
#include "attest/reference/port.hpp"

namespace attest {

using Uid = int64_t;

enum class Diagonal { TopLeft, BottomRight };

std::string_view name_of(Diagonal diagonal);

// Rule 37: the tensor has no memory of its own, and lies in another's.
struct Alias {
  Uid of = 0;
  int64_t byte_offset = 0;

  bool operator==(const Alias&) const = default;
};

struct Tensor {
  Uid uid = 0;
  std::string name;
  DataType type = DataType::Float;
  std::vector<int64_t> dims;
  std::vector<int64_t> strides;  // in elements
  int64_t alignment = 16;        // of the base pointer, in bytes
  std::optional<Uid> ragged_offset;
  int64_t ragged_multiplier = 1;
  bool runtime_scalar = false;          // passed by value at run time
  std::optional<uint64_t> baked_value;  // a scalar stored in the graph, as the bits of `type`
  std::optional<Alias> alias;
  int64_t spare_rows = 0;          // of a ragged buffer, after its last owned row
  bool has_free_pad_rows = false;  // of a dense output: they may hold anything

  bool operator==(const Tensor&) const = default;
};

struct Attributes {
  bool alibi_mask = false;
  bool padding_mask = false;
  bool causal_mask = false;
  bool causal_mask_bottom_right = false;
  bool deterministic = false;
  Diagonal diagonal_alignment = Diagonal::TopLeft;
  std::optional<bool> generate_stats;
  std::optional<float> dropout_probability;
  std::optional<float> scale;
  std::optional<float> softcap;
  std::optional<int64_t> left_bound;
  std::optional<int64_t> right_bound;
  std::optional<int64_t> sink_size;  // the first keys, which the left bound does not hide
  std::optional<int64_t> max_seq_len_kv;
  // Hints that choose an implementation and do not change the result.
  std::optional<int64_t> max_total_seq_len_q;
  std::optional<int64_t> max_total_seq_len_kv;
  std::string implementation = "AUTO";
  std::string mma_core_mode = "unset";

  bool operator==(const Attributes&) const = default;
};

struct Graph {
  std::string name;
  Direction direction = Direction::Forward;
  Attributes attributes;
  std::vector<Tensor> tensors;
  std::array<std::optional<Uid>, kPortCount> ports;

  std::optional<Uid>& uid_at(Port port) { return ports[static_cast<size_t>(port)]; }
  const std::optional<Uid>& uid_at(Port port) const { return ports[static_cast<size_t>(port)]; }
  bool has(Port port) const { return uid_at(port).has_value(); }
  // Null if there is none.
  const Tensor* find(Uid uid) const;
  const Tensor* find(Port port) const { return has(port) ? find(*uid_at(port)) : nullptr; }
  Tensor* find(Uid uid);
  Tensor* find(Port port) { return has(port) ? find(*uid_at(port)) : nullptr; }
  // For seq_len_q or seq_len_kv: that port, or the running sums in its place, if either is in use.
  std::optional<Port> lengths_in_use(Port lengths) const;
  // The table that pages a port, if the graph has one.
  std::optional<Port> page_table_of(Port port) const;

  bool operator==(const Graph&) const = default;
};

}  // namespace attest
