#include "attest/bundles/golden/exact_sample.hpp"

#include <algorithm>
#include <cmath>

#include "attest/reference/support/random.hpp"

namespace attest {
namespace {

// In products of 113-bit numbers.
constexpr double kRowBudget = 5e5;
constexpr double kGroupBudget = 3e6;
constexpr int kMaxRows = 64;

double row_cost(const Problem& problem, int64_t batch, int64_t row) {
  const KeyRange keys = problem.visible_keys(batch, row);
  return (1.0 + keys.end - keys.begin) * (problem.qk_dim + problem.v_dim) * (problem.is_backward() ? 3 : 1);
}

double head_cost(const Problem& problem, int64_t batch) {
  double cost = 0;
  for (int64_t row = 0; row < problem.queries[batch]; ++row) cost += row_cost(problem, batch, row);
  return cost;
}

// The last row first, since it sees the most under a causal mask.
Sample forward_rows(const Problem& problem, const std::vector<int64_t>& batches, Random& random) {
  Sample sample;
  double cost = 0;
  while (cost < kRowBudget && sample.size() < kMaxRows) {
    const int64_t batch = sample.empty() ? batches.back() : random.pick(batches);
    const int64_t row = sample.empty() ? problem.queries[batch] - 1 : random.between(0, problem.queries[batch] - 1);
    sample.push_back({batch, random.between(0, problem.q_heads - 1), row, row + 1});
    cost += row_cost(problem, batch, row);
  }
  return sample;
}

// dK and dV sum over every row of their head groups.
Sample backward_group(const Problem& problem, int64_t batch, Random& random) {
  const int64_t group = problem.head_group_size();
  const int64_t first_head = group * random.between(0, problem.q_heads / group - 1);
  Sample sample;
  for (int64_t head = first_head; head < first_head + group; ++head)
    sample.push_back({batch, head, 0, problem.queries[batch]});
  return sample;
}

// A row of dQ depends on no other row, and a row whose Stats is infinite costs nothing (rule 29).
Expected last_rows_of_dq(Problem problem, TensorData data, const Sample& group) {
  problem.spec.graph.uid_at(Port::RngDump).reset();
  RowRange kept = group.back();
  kept.begin = kept.end;
  for (double cost = 0; kept.begin > 0 && cost < kRowBudget;) cost += row_cost(problem, kept.batch, --kept.begin);

  const Layout& stats = problem.layout(Port::Stats);
  const SparseBuffer given = data.at(stats.uid);
  const auto set_stats = [&](const RowRange& range, bool keep) {
    for (int64_t row = range.begin; row < range.end; ++row) {
      const int64_t offset = stats.row_offset(range.batch, range.head, row);
      write_bits(data.at(stats.uid), stats.type, offset,
                 keep ? read_bits(given, stats.type, offset) : encode(stats.type, INFINITY));
    }
  };
  for (const RowRange& range : group) set_stats(range, false);
  set_stats(kept, true);

  const ExpectedTensor all = exact_oracle(problem, data, {.sample = group}).outputs.at(Port::DQ);
  const auto first = all.values.begin() + RowFinder(all).position_of(kept.batch, kept.head, kept.begin) * all.columns;
  return {{kept}, {{Port::DQ, {{kept}, all.columns, {first, first + (kept.end - kept.begin) * all.columns}}}}};
}

}  // namespace

Sample exact_sample(const Problem& problem) {
  std::vector<int64_t> batches;
  double cost = 0;
  for (int64_t batch = 0; batch < problem.batches; ++batch) {
    if (problem.queries[batch] == 0 || problem.keys[batch] == 0) continue;
    batches.push_back(batch);
    cost += head_cost(problem, batch) * problem.q_heads;
  }
  if (cost <= kRowBudget) return {};
  Random random(problem.spec.seed);
  return problem.is_backward() ? backward_group(problem, random.pick(batches), random)
                               : forward_rows(problem, batches, random);
}

Expected exact_values(const Problem& problem, const TensorData& data, const Sample& sample, int threads) {
  const bool is_group = problem.is_backward() && !sample.empty();
  if (is_group && head_cost(problem, sample[0].batch) * std::ssize(sample) > kGroupBudget)
    return last_rows_of_dq(problem, data, sample);
  return exact_oracle(problem, data, {.threads = threads, .sample = sample});
}

}  // namespace attest
