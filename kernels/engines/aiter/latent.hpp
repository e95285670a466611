// What the routing of the latent attention kernels hands to their launcher.
#pragma once

#include "attest/kernels/engines/aiter/options.hpp"
#include "attest/kernels/engines/aiter/tree.hpp"
#include "attest/kernels/engines/aiter/work.hpp"

namespace attest::aiter {

inline constexpr int64_t kLatentSize = 512;
inline constexpr int64_t kRotarySize = 64;

enum class LatentCache {
  Bf16,
  Fp8,
  Packed,  // a page holds its rows' fp8 latents, then four fp32 descales for each, then their bf16 rotary parts
};

// All of a call that the launcher goes by.
struct LatentCall {
  bool has_fp8_queries = false;
  LatentCache cache = LatentCache::Bf16;
  int64_t heads = 0;
  int64_t queries = 0;  // of the longest sequence
  Entry entry = Entry::Plain;
  bool is_causal = true;
  bool has_stats = false;

  bool is_persistent() const { return entry == Entry::Persistent || entry == Entry::RoundRobin; }
  bool is_bf16() const { return !has_fp8_queries && cache == LatentCache::Bf16; }
};

// The columns of a row of mla_asm.csv.
struct LatentKey {
  bool has_fp8_queries;
  LatentCache cache;
  int64_t heads;
  bool is_persistent;
  int64_t queries;
  bool is_prefill;
  bool is_causal;
  bool has_stats;
  bool is_round_robin;

  auto operator<=>(const LatentKey&) const = default;
};

struct LatentLaunch {
  LatentKey key;
  int64_t rows_argument;   // s_MQA
  int64_t workgroup_rows;  // queries times heads
};

// None if AITER's Python or its launcher refuses the call, or its Python would fold the heads into the batch.
std::optional<LatentLaunch> latent_launch(const LatentCall& call, const Dialect& dialect);

Plan plan_latent(const Problem& problem, const LatentCall& call, const Tree& tree, const Kernel& kernel,
                 const TensorData* data, const Sample& sample);
void finish_latent(const Problem& problem, const LatentCall& call, const Tree& tree, const Plan& plan,
                   const Sample& sample, TensorData& data);

// The persistent prefill, whose K and V are expanded and apart.
Plan plan_expanded(const Problem& problem, bool is_causal, const Tree& tree, const Kernel& kernel,
                   const Sample& sample);
WorkList expanded_work(const Problem& problem, bool is_causal, const Tree& tree);

// How many parts a grid cuts the keys into, as get_meta_param chooses. `overhead` is in keys, for each part.
int64_t split_count(const Problem& problem, int64_t workgroups_per_part, int64_t compute_units, double overhead);
// What _fwd_kernel_stage2_asm does with `splits` parts, of which each sequence has at most its entry of `counts`.
void merge_splits(const Problem& problem, const Plan& plan, int64_t splits, std::span<const int64_t> counts,
                  const Sample& sample, TensorData& data);
// For a grid of [query tiles, batches, splits].
void keep_sampled_batches(const Sample& sample, Launch& launch);

}  // namespace attest::aiter
