// The launches of asm_mla.cu, and what aiter/mla.py does around them.
#include <algorithm>
#include <cmath>

#include "attest/kernels/engines/aiter/arguments.hpp"
#include "attest/kernels/engines/aiter/latent.hpp"
#include "attest/kernels/engines/aiter/sequences.hpp"
#include "attest/kernels/engines/aiter/tokens.hpp"

namespace attest::aiter {
namespace {

constexpr int64_t kMostSplits = 16;
constexpr double kKeysPerSplit = 84.1;  // what get_meta_param takes one more part to cost
constexpr int64_t kPackedRowBytes = 656;
constexpr int64_t kPackedDescaleColumns = 128;
constexpr int64_t kExpandedTile = 256;
constexpr int64_t kExpandedKeyTile = 128;

int64_t total_pages(const Problem& problem) { return running_sums(page_counts(problem)).back(); }

int64_t splits_of(const Problem& problem, const LatentCall& call, const Tree& tree) {
  if (call.entry == Entry::Prefill) return 1;
  int64_t splits = split_count(problem, 1, tree.architecture().compute_units, kKeysPerSplit);
  if (!call.has_fp8_queries) return splits;
  const int64_t rows = call.heads * call.queries;
  const int64_t block = rows >= 128 ? 32 : rows >= 48 || rows == 8 ? 64 : 128;
  const double mean = static_cast<double>(total_pages(problem)) / static_cast<double>(problem.batches);
  splits = std::min(splits, divide_up(total_pages(problem), problem.batches * block));
  return splits > 1
             ? std::min(splits, static_cast<int64_t>(std::abs(mean - static_cast<double>(call.queries))) / block + 1)
             : splits;
}

// With one part, these kernels are given O itself to write.
bool writes_o(const LatentCall& call, int64_t splits) {
  return call.entry == Entry::Prefill || (splits == 1 && (call.has_fp8_queries || call.queries == 4 ||
                                                          (call.is_bf16() && (call.heads == 32 || call.heads == 8))));
}

int64_t least_keys_of_a_split(const LatentCall& call) {
  if ((call.heads == 128 && call.has_fp8_queries) || (call.heads == 64 && call.is_bf16() && call.queries == 1))
    return 32;
  return (call.heads == 16 && call.queries == 1) || (call.heads == 8 && call.queries <= 2) ? 64 : 16;
}

WorkList work_of(const Problem& problem, const LatentCall& call, const Tree& tree) {
  const int64_t rows = call.heads * call.queries;
  const bool has_half_tile = call.is_bf16() ? rows >= 64 && call.heads <= 64 && (rows < 128 || call.heads == 48)
                                            : call.has_fp8_queries && call.heads == 32 && call.queries == 3;
  // The granularities of AITER's own tests.
  const int64_t block =
      std::max<int64_t>(problem.layout(Port::K).page_size, call.heads == 64 && call.has_fp8_queries ? 32 : 16);
  return plan_latent_work(
      problem, {tree.architecture().compute_units, tree.dialect().has_wide_latent_kernels && has_half_tile ? 64 : 128,
                block, call.is_causal && call.entry != Entry::RoundRobin, settings_of(problem).splits_keys});
}

BufferId add_packed_cache(Plan& plan, const Problem& problem, const TensorData* data, const Sample& sample) {
  const Layout& k = problem.layout(Port::K);
  const int64_t rows = k.page_size;
  SparseBuffer cache(problem.tensor(Port::K).dims[0] * rows * kPackedRowBytes,
                     data != nullptr && data->at(k.uid).poison() == 0 ? 0 : ~uint64_t{0});
  std::array<std::byte, kLatentSize> latent{};
  std::array<double, kLatentSize + kRotarySize> values{};
  for (const auto& [batch, head] : sampled_kv_heads(problem, sample)) {
    for (int64_t key = 0; data != nullptr && key < problem.keys[batch]; ++key) {
      const int64_t page = k.pages[batch][key / rows] * rows * kPackedRowBytes;
      const int64_t row = key % rows;
      read_stored_row(k, *data, {batch, head, key, 0}, latent);
      cache.write(page + row * kLatentSize, latent);
      constexpr int64_t kDescales = kLatentSize / kPackedDescaleColumns;
      for (int64_t block = 0; block < kDescales; ++block) {
        const double descale = read_descale(problem, *data, Port::K, {batch, head, key, block * kPackedDescaleColumns});
        write_bits(cache, DataType::Float, (page + rows * kLatentSize) / 4 + row * kDescales + block,
                   encode(DataType::Float, descale));
      }
      read_row(k, data->at(k.uid), batch, head, key, values);
      apply_descales(problem, *data, Port::K, {batch, head, key, 0}, values);
      encode_run(DataType::BFloat16, std::span(values).last(kRotarySize), latent.data());
      cache.write(page + rows * (kLatentSize + 4 * kDescales) + row * 2 * kRotarySize,
                  std::span(latent).first(2 * kRotarySize));
    }
  }
  return add_scratch(plan, {"kv_cache", std::move(cache), false});
}

// A kernel that has written bf16 into the fp32 parts leaves them to be copied.
void copy_single_part(const Problem& problem, const Plan& plan, const Sample& sample, TensorData& data) {
  const Layout& o = problem.layout(Port::O);
  const std::vector<int64_t> first = running_sums(problem.queries);
  std::vector<std::byte> row(problem.v_dim * size_of(o.type));
  for (const auto& [batch, head] : sampled_heads(problem, sample)) {
    for (int64_t query = 0; query < problem.queries[batch]; ++query) {
      scratch_named(plan, "partial_o").read(((first[batch] + query) * problem.q_heads + head) * row.size(), row);
      data.at(o.uid).write(o.row_offset(batch, head, query) * size_of(o.type), row);
    }
  }
}

}  // namespace

int64_t split_count(const Problem& problem, int64_t workgroups_per_part, int64_t compute_units, double overhead) {
  const double keys = static_cast<double>(total_pages(problem)) / static_cast<double>(problem.batches);
  std::pair<double, int64_t> best{-1, 1};
  for (int64_t splits = 1; splits <= (settings_of(problem).splits_keys ? kMostSplits : 1); ++splits) {
    const int64_t workgroups = problem.batches * workgroups_per_part * splits;
    const double busy = static_cast<double>(workgroups) / static_cast<double>(round_up(workgroups, compute_units));
    const double merit = overhead > 0 ? busy * keys / (keys + overhead * static_cast<double>(splits)) : busy;
    if (merit > best.first) best = {merit, splits};
  }
  return best.second;
}

void merge_splits(const Problem& problem, const Plan& plan, int64_t splits, std::span<const int64_t> counts,
                  const Sample& sample, TensorData& data) {
  const std::vector<int64_t> first = running_sums(problem.queries);
  for (const auto& [batch, head] : sampled_heads(problem, sample)) {
    std::vector<int64_t> rows(std::clamp<int64_t>(counts[batch], 0, splits));
    for (int64_t query = 0; query < problem.queries[batch]; ++query) {
      std::iota(rows.begin(), rows.end(), (first[batch] + query) * splits);
      merge_parts(problem, plan, {batch, head, query, 0}, rows, data);
    }
  }
}

void keep_sampled_batches(const Sample& sample, Launch& launch) {
  std::set<int64_t> batches;
  for (const RowRange& range : sample) batches.insert(range.batch);
  for (const int64_t batch : batches) {
    for (int64_t index = 0; index < int64_t{launch.grid[0]} * launch.grid[2]; ++index) {
      launch.workgroups.push_back(dim3(index % launch.grid[0], batch, index / launch.grid[0]));
    }
  }
}

Plan plan_latent(const Problem& problem, const LatentCall& call, const Tree& tree, const Kernel& kernel,
                 const TensorData* data, const Sample& sample) {
  using Pointer = std::optional<BufferId>;
  const LatentLaunch shape = *latent_launch(call, tree.dialect());
  const bool is_packed = call.cache == LatentCache::Packed;
  const int64_t page_size = problem.layout(Port::K).page_size;
  const Pointer o = operand(problem, Port::O).buffer;
  Plan plan;
  const Pointer cache = is_packed ? add_packed_cache(plan, problem, data, sample) : operand(problem, Port::K).buffer;
  const PageLists lists = add_page_lists(plan, problem);

  const int64_t splits = call.is_persistent() ? 1 : splits_of(problem, call, tree);
  Launch launch =
      kernel.launch(dim3(tiles(call.heads * call.queries, shape.workgroup_rows), problem.batches, splits), 256);
  Pointer results;
  Pointer lse;
  Pointer schedule;
  if (call.is_persistent()) {
    const WorkBuffers buffers = add_work(plan, problem, work_of(problem, call, tree), sample, launch);
    std::tie(results, lse) = std::pair(buffers.partial_o, buffers.partial_lse);
    schedule = add_scratch(plan, {"work_meta_data", SparseBuffer(16), false, {{0, buffers.ends}, {8, buffers.works}}});
  } else {
    keep_sampled_batches(sample, launch);
    std::tie(results, lse) = add_partial_results(plan, problem, running_sums(problem.queries).back() * splits);
    if (writes_o(call, splits)) results = o;
    schedule = add_int_table(plan, "num_kv_splits_indptr", running_sums(std::vector(problem.batches, splits)));
  }

  const int64_t token_bytes = call.heads * problem.qk_dim * size_of(problem.layout(Port::Q).type);
  Slots slots(launch);
  slots.pointers({results, lse, operand(problem, Port::Q).buffer, cache, lists.starts, lists.pages, lists.last_rows});
  slots.real(static_cast<float>(problem.scale));
  slots.integers(shape.rows_argument, splits, token_bytes * (call.entry == Entry::Prefill ? 1 : call.queries),
                 is_packed ? page_size * kPackedRowBytes : operand(problem, Port::K).batch,
                 std::countr_zero(static_cast<uint64_t>(page_size)));
  slots.pointers({lists.query_starts, schedule, call.is_persistent() ? o : Pointer(), scalar_descale(problem, Port::Q),
                  is_packed ? Pointer() : scalar_descale(problem, Port::K)});
  slots.integers(splits == 1);
  // Round-robin context parallelism, with a world of one.
  slots.pointers({operand(problem, Port::Stats).buffer, call.entry == Entry::RoundRobin ? lists.starts : Pointer()});
  slots.integers(1, 0);
  plan.launches.push_back(std::move(launch));
  return plan;
}

void finish_latent(const Problem& problem, const LatentCall& call, const Tree& tree, const Plan& plan,
                   const Sample& sample, TensorData& data) {
  if (call.is_persistent()) return merge_work(problem, plan, work_of(problem, call, tree), sample, data);
  const int64_t splits = splits_of(problem, call, tree);
  if (writes_o(call, splits)) return;
  if (splits == 1 && (call.heads > 16 || call.queries > 1)) return copy_single_part(problem, plan, sample, data);
  std::vector<int64_t> counts = problem.keys;
  for (int64_t& count : counts) count = divide_up(count, least_keys_of_a_split(call));
  merge_splits(problem, plan, splits, counts, sample, data);
}

WorkList expanded_work(const Problem& problem, bool is_causal, const Tree& tree) {
  return plan_head_work(problem, {tree.architecture().compute_units, kExpandedTile, kExpandedKeyTile, true, is_causal,
                                  settings_of(problem).splits_keys});
}

Plan plan_expanded(const Problem& problem, bool is_causal, const Tree& tree, const Kernel& kernel,
                   const Sample& sample) {
  Plan plan;
  const PageLists lists = add_page_lists(plan, problem);
  Launch launch = kernel.launch({}, 512);
  const WorkBuffers buffers = add_work(plan, problem, expanded_work(problem, is_causal, tree), sample, launch);
  Slots slots(launch);
  for (const Port port : {Port::Q, Port::K, Port::V, Port::O}) slots.pointers({operand(problem, port).buffer});
  slots.pointers({buffers.partial_o, buffers.partial_lse, buffers.ends, buffers.works, lists.query_starts, lists.starts,
                  lists.pages});
  for (const Port port : kOperands) slots.pointers({scalar_descale(problem, port)});
  slots.real(static_cast<float>(problem.scale));
  slots.integers(running_sums(problem.queries).back(), problem.q_heads, problem.tensor(Port::K).dims[0],
                 total_pages(problem));
  plan.launches.push_back(std::move(launch));
  return plan;
}

}  // namespace attest::aiter
