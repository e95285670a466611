#include "attest/kernels/engines/aiter/work.hpp"

#include <algorithm>
#include <cmath>

#include "attest/kernels/engines/aiter/arguments.hpp"
#include "attest/kernels/engines/aiter/sequences.hpp"
#include "attest/kernels/engines/aiter/tokens.hpp"

namespace attest::aiter {
namespace {

constexpr int64_t kOverheadKeys = 16;  // that the latent planner charges for starting a work

void add_part(WorkList& list, Work work, bool is_split, int64_t rows) {
  if (is_split) work.part = std::exchange(list.partial_rows, list.partial_rows + rows);
  list.works.push_back(work);
}

class LatentPlanner {
 public:
  LatentPlanner(const Problem& problem, const LatentPlanning& planning)
      : problem_(problem),
        planning_(planning),
        pages_(page_counts(problem)),
        page_size_(problem.layout(Port::K).page_size),
        longest_(std::ranges::max(problem.queries)),
        overhead_(divide_up(kOverheadKeys, page_size_)) {
    int64_t blocks = 0;
    for (int64_t batch = 0; batch < problem.batches; ++batch)
      blocks += (blocks_of(batch) + overhead_) * tiles_of(batch);
    const int64_t shares = planning.splits_keys ? planning.workgroups : std::min(planning.workgroups, problem.batches);
    room_ = payload_ = divide_up(blocks, shares) + overhead_;
  }

  WorkList run() && {
    for (int64_t batch = 0; batch < problem_.batches; ++batch) {
      for (int64_t tile = 0; tile < tiles_of(batch); ++tile) add_tile(batch, tile);
    }
    // What no workgroup is left for stays undone, as in AITER.
    list_.ends.resize(planning_.workgroups + 1, std::ssize(list_.works));
    list_.works.resize(list_.ends.back());
    return std::move(list_);
  }

 private:
  int64_t blocks_of(int64_t batch) const { return divide_up(pages_[batch], planning_.pages_per_block); }

  int64_t tiles_of(int64_t batch) const {
    if (longest_ * problem_.q_heads <= planning_.tile_rows) return 1;
    const int64_t queries = problem_.queries[batch];
    return 2 * problem_.q_heads > planning_.tile_rows ? queries
                                                      : divide_up(queries * problem_.q_heads, planning_.tile_rows);
  }

  void add_tile(int64_t batch, int64_t tile) {
    const int64_t rows = divide_up(problem_.queries[batch], tiles_of(batch));
    const int64_t hidden = planning_.is_causal && page_size_ == 1 ? tiles_of(batch) - 1 - tile : 0;
    Work work{batch, tile * rows, std::min((tile + 1) * rows, problem_.queries[batch])};
    const auto add = [&](int64_t block, int64_t end_page, bool is_split) {
      work.first_page = block * planning_.pages_per_block;
      work.end_page = end_page;
      work.keys_after = end_page == pages_[batch] ? 0 : problem_.keys[batch] - end_page * page_size_;
      add_part(list_, work, is_split, rows);
    };
    int64_t block = 0;
    while (room_ < blocks_of(batch) - block + overhead_) {
      if (const int64_t taken = room_ - overhead_; taken > 0) {
        const int64_t end_page = std::min((block + taken) * planning_.pages_per_block, pages_[batch] - hidden);
        // A last part with fewer keys than there are queries would have rows that see none.
        if (page_size_ == 1 && pages_[batch] - end_page < longest_) break;
        add(block, end_page, true);
        block += taken;
      }
      list_.ends.push_back(std::ssize(list_.works));
      room_ = payload_;
    }
    add(block, pages_[batch] - hidden, block > 0);
    room_ -= blocks_of(batch) - block + overhead_;
  }

  const Problem& problem_;
  const LatentPlanning& planning_;
  const std::vector<int64_t> pages_;
  const int64_t page_size_;
  const int64_t longest_;
  const int64_t overhead_;
  int64_t payload_ = 0;
  int64_t room_ = 0;
  WorkList list_;
};

// Each with all the pages that it needs.
std::vector<Work> query_tiles(const Problem& problem, const HeadPlanning& planning) {
  const int64_t page_size = problem.layout(Port::K).page_size;
  std::vector<Work> tiles;
  for (int64_t batch = 0; batch < problem.batches; ++batch) {
    const int64_t queries = problem.queries[batch];
    for (int64_t first = 0; first < queries; first += planning.tile_queries) {
      const int64_t end = std::min(first + planning.tile_queries, queries);
      const int64_t seen = problem.keys[batch] - (planning.is_prefill && planning.is_causal ? queries - end : 0);
      const int64_t pages = round_up(divide_up(std::max<int64_t>(seen, 0), page_size), planning.pages_per_block);
      tiles.push_back({batch, first, end, 0, std::min(pages, divide_up(problem.keys[batch], page_size))});
    }
  }
  return tiles;
}

float read_float(const SparseBuffer& buffer, int64_t index) {
  return std::bit_cast<float>(static_cast<uint32_t>(read_bits(buffer, DataType::Float, index)));
}

bool is_sampled(const std::set<std::pair<int64_t, int64_t>>& heads, const Work& work) {
  const auto found = heads.lower_bound({work.batch, work.first_head});
  return found != heads.end() && found->first == work.batch && (work.end_head == 0 || found->second < work.end_head);
}

}  // namespace

WorkList plan_latent_work(const Problem& problem, const LatentPlanning& planning) {
  return LatentPlanner(problem, planning).run();
}

WorkList plan_head_work(const Problem& problem, const HeadPlanning& planning) {
  const std::vector<Work> tiles = query_tiles(problem, planning);
  const auto blocks_in = [&](const Work& work) {
    return divide_up(work.end_page - work.first_page, planning.pages_per_block);
  };
  int64_t blocks = 0;
  for (const Work& tile : tiles) blocks += blocks_in(tile);
  const int64_t clusters = std::gcd(problem.k_heads, planning.workgroups);
  const int64_t shares = planning.splits_keys ? planning.workgroups / clusters : 1;
  const int64_t group = problem.q_heads / problem.k_heads;

  std::vector<std::vector<Work>> of_workgroups(planning.workgroups);
  for (int64_t head = 0; head < problem.k_heads; ++head) {
    const auto capacity = [&](int64_t share) { return blocks / shares + (share < blocks % shares ? 1 : 0); };
    int64_t share = 0;
    int64_t room = capacity(0);
    for (Work rest : tiles) {
      rest.first_head = head * group;
      rest.end_head = rest.first_head + group;
      for (bool is_last = false; !is_last;) {
        if (room == 0 && blocks_in(rest) > 0) room = capacity(++share);
        Work work = rest;
        is_last = blocks_in(rest) <= room;
        if (!is_last) rest.first_page = work.end_page = work.first_page + room * planning.pages_per_block;
        if (!is_last && planning.is_prefill)
          work.keys_after = problem.keys[work.batch] - work.end_page * problem.layout(Port::K).page_size;
        room -= blocks_in(work);
        work.part = is_last && work.first_page == 0 ? -1 : 0;
        of_workgroups[head % clusters * (planning.workgroups / clusters) + share].push_back(work);
      }
    }
  }
  WorkList list;
  for (const std::vector<Work>& works : of_workgroups) {
    for (const Work& work : works) add_part(list, work, work.part == 0, planning.tile_queries);
    list.ends.push_back(std::ssize(list.works));
  }
  return list;
}

std::pair<BufferId, BufferId> add_partial_results(Plan& plan, const Problem& problem, int64_t rows) {
  const uint64_t bytes = std::max<int64_t>(rows, 1) * problem.q_heads * sizeof(float);
  const BufferId o =
      add_scratch(plan, {"partial_o", SparseBuffer(bytes * problem.v_dim, output_poison(DataType::Float))});
  return {o, add_scratch(plan, {"partial_lse", SparseBuffer(bytes, output_poison(DataType::Float))})};
}

WorkBuffers add_work(Plan& plan, const Problem& problem, const WorkList& list, const Sample& sample, Launch& launch) {
  const std::vector<int64_t> queries = running_sums(problem.queries);
  const std::vector<int64_t> pages = running_sums(page_counts(problem));
  const auto heads = sampled_heads(problem, sample);
  std::vector<int64_t> words;
  for (const Work& work : list.works) {
    const int64_t batch = work.batch;
    words.insert(words.end(), {batch, work.part, queries[batch] + work.first_query, queries[batch] + work.end_query,
                               pages[batch] + work.first_page, pages[batch] + work.end_page, work.keys_after,
                               work.end_head << 16 | work.first_head});
  }
  // AITER sizes the list for the most works that there could be.
  words.resize(words.size() + 8 * list.ends.size(), -1);
  const int64_t workgroups = std::ssize(list.ends) - 1;
  launch.grid = dim3(workgroups, 1, 1);
  // Idle workgroups all do the same, so the last stands for them.
  for (int64_t index = 0; index < workgroups; ++index) {
    const bool is_needed = std::any_of(list.works.begin() + list.ends[index], list.works.begin() + list.ends[index + 1],
                                       [&](const Work& work) { return is_sampled(heads, work); });
    if (is_needed || (index + 1 == workgroups && list.ends[index] == list.ends[index + 1]))
      launch.workgroups.push_back(dim3(index, 0, 0));
  }
  const BufferId ends = add_int_table(plan, "work_indptr", list.ends);
  const BufferId works = add_int_table(plan, "work_info", words);
  const auto [o, lse] = add_partial_results(plan, problem, list.partial_rows);
  return {ends, works, o, lse};
}

void merge_parts(const Problem& problem, const Plan& plan, const Index4& query, std::span<const int64_t> rows,
                 TensorData& data) {
  const auto [batch, head, row, unused] = query;
  const SparseBuffer& partial_o = scratch_named(plan, "partial_o");
  const SparseBuffer& partial_lse = scratch_named(plan, "partial_lse");
  double max = -HUGE_VAL;
  for (const int64_t each : rows) max = std::max<double>(max, read_float(partial_lse, each * problem.q_heads + head));
  double sum = 0;
  std::vector<double> o(problem.v_dim);
  std::vector<float> part(problem.v_dim);
  for (const int64_t each : rows) {
    const int64_t index = each * problem.q_heads + head;
    const double weight = std::exp(read_float(partial_lse, index) - max);
    partial_o.read(index * problem.v_dim * sizeof(float), std::as_writable_bytes(std::span(part)));
    for (size_t x = 0; x < o.size(); ++x) o[x] += weight * part[x];
    sum += weight;
  }
  for (double& value : o) value /= sum;
  write_row(problem.layout(Port::O), data.at(problem.layout(Port::O).uid), batch, head, row, o);
  if (!problem.has(Port::Stats)) return;
  const double stats = max + std::log(sum);
  write_row(problem.layout(Port::Stats), data.at(problem.layout(Port::Stats).uid), batch, head, row, {&stats, 1});
}

void merge_work(const Problem& problem, const Plan& plan, const WorkList& list, const Sample& sample,
                TensorData& data) {
  const auto heads = sampled_heads(problem, sample);
  std::map<std::array<int64_t, 3>, std::vector<const Work*>> parts;
  for (const Work& work : list.works) {
    if (work.part >= 0 && is_sampled(heads, work))
      parts[{work.batch, work.first_query, work.first_head}].push_back(&work);
  }
  std::vector<int64_t> rows;
  for (const auto& [key, works] : parts) {
    const Work& tile = *works.front();
    for (int64_t query = tile.first_query; query < tile.end_query; ++query) {
      rows.clear();
      for (const Work* work : works) rows.push_back(work->part + query - tile.first_query);
      for (int64_t head = tile.first_head; head < (tile.end_head > 0 ? tile.end_head : problem.q_heads); ++head) {
        merge_parts(problem, plan, {tile.batch, head, query, 0}, rows, data);
      }
    }
  }
}

}  // namespace attest::aiter
