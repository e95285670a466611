// One hipDNN SDPA node and its tensors, as written. Problem (problem.hpp) validates it and says what it means.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "attest/reference/number_format.hpp"

namespace attest {

using Uid = int64_t;

enum class Direction { Forward, Backward };
enum class Diagonal { TopLeft, BottomRight };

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
};
inline constexpr int kPortCount = static_cast<int>(Port::DSink) + 1;

enum class Role { Absent, Input, Output };

std::span<const Port> all_ports();
std::string_view name_of(Port port);  // hipDNN's name, without `_tensor_uid`
Role role_of(Port port, Direction direction);
std::string_view name_of(Diagonal diagonal);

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

  bool operator==(const Graph&) const = default;
};

}  // namespace attest
