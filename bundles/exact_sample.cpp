#include "attest/bundles/exact_sample.hpp"

#include <algorithm>
#include <numeric>

#include "attest/reference/random.hpp"

namespace attest {
namespace {

// In products of 113-bit numbers.
constexpr double kForwardBudget = 5e5;
constexpr double kBackwardBudget = 2e7;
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
  while (cost < kForwardBudget && sample.size() < kMaxRows) {
    const int64_t batch = sample.empty() ? batches.back() : random.pick(batches);
    const int64_t row = sample.empty() ? problem.queries[batch] - 1 : random.between(0, problem.queries[batch] - 1);
    sample.push_back({batch, random.between(0, problem.q_heads - 1), row, row + 1});
    cost += row_cost(problem, batch, row);
  }
  return sample;
}

// dK and dV sum over every row of their head groups.
std::optional<Sample> backward_group(const Problem& problem, std::vector<int64_t> batches, Random& random) {
  const int64_t group = std::lcm(problem.q_heads / problem.k_heads, problem.q_heads / problem.v_heads);
  const int64_t first_head = group * random.between(0, problem.q_heads / group - 1);
  random.shuffle(batches);
  for (const int64_t batch : batches) {
    if (problem.keys[batch] == 0 || head_cost(problem, batch) * group > kBackwardBudget) continue;
    Sample sample;
    for (int64_t head = first_head; head < first_head + group; ++head) {
      sample.push_back({batch, head, 0, problem.queries[batch]});
    }
    return sample;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Sample> exact_sample(const Problem& problem) {
  std::vector<int64_t> batches;
  double cost = 0;
  for (int64_t batch = 0; batch < problem.batches; ++batch) {
    if (problem.queries[batch] > 0) batches.push_back(batch);
    cost += head_cost(problem, batch) * problem.q_heads;
  }
  if (cost <= kForwardBudget) return Sample();
  Random random(problem.spec.seed);
  return problem.is_backward() ? backward_group(problem, batches, random) : forward_rows(problem, batches, random);
}

}  // namespace attest
