// The lists of work that AITER's planners make for its persistent kernels, and the merging of split keys.
#pragma once

#include <vector>

#include "attest/kernels/engine.hpp"

namespace attest::aiter {

// Some queries of a sequence, against some of its pages.
struct Work {
  int64_t batch = 0;
  int64_t first_query = 0;  // these four count from the start of the sequence
  int64_t end_query = 0;
  int64_t first_page = 0;
  int64_t end_page = 0;
  int64_t keys_after = 0;  // the kernels place their mask by this
  int64_t first_head = 0;
  int64_t end_head = 0;  // 0: all
  int64_t part = -1;     // the first row of its partial results, or -1 if it writes O itself
};

struct WorkList {
  std::vector<Work> works;
  std::vector<int64_t> ends{0};  // 0, then where each workgroup's works end
  int64_t partial_rows = 0;
};

struct LatentPlanning {
  int64_t workgroups;
  int64_t tile_rows;  // queries times heads, for one work
  int64_t pages_per_block;
  bool is_causal;
  bool splits_keys;
};
// As get_mla_metadata_v1.
WorkList plan_latent_work(const Problem& problem, const LatentPlanning& planning);

struct HeadPlanning {
  int64_t workgroups;
  int64_t tile_queries;
  int64_t pages_per_block;
  bool is_prefill;  // a tile then takes only the keys that it sees, and is told how many follow
  bool is_causal;
  bool splits_keys;
};
// As get_pa_metadata_v1 and get_ps_metadata_v1, which give each KV head workgroups of its own.
WorkList plan_head_work(const Problem& problem, const HeadPlanning& planning);

struct WorkBuffers {
  BufferId ends;
  BufferId works;
  BufferId partial_o;
  BufferId partial_lse;
};
// Also sets the launch's grid.
WorkBuffers add_work(Plan& plan, const Problem& problem, const WorkList& list, const Sample& sample, Launch& launch);

// fp32 [rows, heads, Dv] and [rows, heads].
std::pair<BufferId, BufferId> add_partial_results(Plan& plan, const Problem& problem, int64_t rows);
// Writes O, and Stats if the graph has it, for one query from these rows of the partial results.
void merge_parts(const Problem& problem, const Plan& plan, const Index4& query, std::span<const int64_t> rows,
                 TensorData& data);
// What mla_reduce_v1 does.
void merge_work(const Problem& problem, const Plan& plan, const WorkList& list, const Sample& sample, TensorData& data);

}  // namespace attest::aiter
