// A case in logical terms: sizes, features and the style of each layout, without uids, strides or tables.
// The generator draws blueprints, the shrinker edits them, and a test states only what is unusual in one.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "attest/reference/cases/case.hpp"
#include "attest/reference/feature.hpp"

namespace attest {

// From the outermost axis to the innermost.
enum class AxisOrder { BHSD, BSHD, SBHD, HBSD, BHDS };

struct Arrangement {
  AxisOrder order = AxisOrder::BHSD;  // ragged: BHSD and HBSD are head-major, the others token-major
  Index4 padding{};                   // elements added to each logical axis's stride; outer axes grow with it
  int64_t alignment = 16;

  bool operator==(const Arrangement&) const = default;
};

// Where the sequences of a ragged side lie.
struct Packing {
  bool with_lengths = true;   // else lengths follow from the offsets, and gaps and order are ignored
  bool row_offsets = false;   // offsets count rows and a multiplier scales them; else they count elements
  bool wide_offsets = false;  // INT64 even where INT32 would do
  int64_t first_row = 0;      // gap rows before the first sequence
  int64_t gap = 0;            // gap rows after each sequence
  bool shuffled = false;      // sequences lie in a seeded order
  // Each replaces `gap` or the seeded order while it has an entry for every batch.
  std::vector<int64_t> gaps;
  std::vector<int64_t> order;
  int64_t spare_rows = 0;  // that the buffers hold after their last sequence

  bool operator==(const Packing&) const = default;
};

struct Paging {
  int64_t page_size = 16;
  int64_t first_page = 0;   // unused pages before the first used one
  int64_t spare_pages = 0;  // unused pages among and after the used ones
  bool shuffled = false;
  std::vector<int64_t> order;  // counted from first_page; replaces the seeded order, and grows if it is too short

  bool operator==(const Paging&) const = default;
};

// How Q, K or V is stored, where the blueprint's `type` and `per_head_descale` do not say it.
struct Encoding {
  DataType type = DataType::Fp8E4M3;
  std::optional<DataType> descale_type = DataType::Float;  // with Descale; unset: this operand has none
  // The rows and columns that share a descale; 0 is all. With either, each head has its own, and a cache pages them.
  int64_t block_rows = 0;
  int64_t block_columns = 0;

  bool operator==(const Encoding&) const = default;
};
using Encodings = std::map<Port, Encoding>;

// Which tensors are views of one buffer.
enum class Sharing {
  Latent,  // V is the first columns of K
  Fused,   // each token's K is followed by its V, and preceded by its Q where both sides have the same rows
};

struct Blueprint {
  // The features that need tensors. Those that the fields below express (Gqa, the band's, Alibi, Softcap,
  // Deterministic, BlockDescale) are not read here.
  Features features;
  DataType type = DataType::BFloat16;
  std::optional<DataType> output_type;  // default: `type`
  int64_t batches = 1;
  int64_t q_heads = 1;
  int64_t k_heads = 1;
  int64_t v_heads = 1;
  int64_t max_queries = 1;
  int64_t max_keys = 1;
  int64_t qk_dim = 128;
  int64_t v_dim = 128;
  std::vector<int64_t> queries;  // per batch, where features allow lengths; missing entries are the maximum
  std::vector<int64_t> keys;
  Attributes attributes;  // with ScaleTensor, the scale moves into the tensor

  std::map<Port, Arrangement> arrangements;  // missing: packed BHSD, token-major if ragged
  Packing q_packing;
  Packing kv_packing;
  // With Paged. A side whose paging is unset stays dense; equal pagings with shared_table use one table.
  std::optional<Paging> k_paging = Paging{};
  std::optional<Paging> v_paging = Paging{};
  bool shared_table = true;

  DataType bias_type = DataType::Float;
  std::array<bool, 4> bias_broadcast{};  // axes of extent 1
  std::array<bool, 2> dropout_broadcast{};
  DataType sink_type = DataType::Float;
  bool baked_scale = false;  // the scale tensor's value is in the graph
  bool per_head_descale = false;
  Encodings encodings;
  Sharing sharing = Sharing::Latent;  // with View

  uint64_t seed = 0;
  std::map<Port, Uid> uids;  // a uid seeds its tensor's data; missing ones are chosen by the port
  std::map<Port, Recipe> recipes;
  Options options;
  Placement placement;

  DataType type_of(Port operand) const { return encodings.contains(operand) ? encodings.at(operand).type : type; }

  bool operator==(const Blueprint&) const = default;
};

// Equal seeds give equal logical data. The result is not validated.
Case build_case(const Blueprint& blueprint);

// The strides of a tensor with these extents.
std::vector<int64_t> strides_for(const Index4& extents, const Arrangement& arrangement);

// Innermost first.
std::array<size_t, 4> axes_of(AxisOrder order);

}  // namespace attest
