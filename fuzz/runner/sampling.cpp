#include "attest/fuzz/runner/sampling.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "attest/reference/support/error.hpp"
#include "attest/reference/support/random.hpp"
#include "attest/reference/tensor_data.hpp"

namespace attest {
namespace {

// In query-key pairs. The first takes the executor a few seconds, the second about ten minutes.
constexpr double kWholeWork = 0x1p27;
constexpr double kMaxWork = 0x1p35;
constexpr double kWholeFootprint = 0x1p30;
constexpr int64_t kSampledRows = 64;
constexpr int kSeededHeads = 3;

double work_of(const Problem& problem, const Sample& sample) {
  double work = 0;
  for (const RowRange& range : sample) work += 1.0 * (range.end - range.begin) * problem.keys[range.batch];
  for (int64_t batch = 0; sample.empty() && batch < problem.batches; ++batch) {
    work += 1.0 * problem.q_heads * problem.queries[batch] * problem.keys[batch];
  }
  return work;
}

// Pairs of a batch and a group of heads.
std::set<std::pair<int64_t, int64_t>> choose_groups(const Problem& problem, int64_t groups, Random& random) {
  std::vector<int64_t> live;
  for (int64_t batch = 0; batch < problem.batches; ++batch) {
    if (problem.queries[batch] > 0) live.push_back(batch);
  }
  if (live.empty()) return {};
  std::set<std::pair<int64_t, int64_t>> chosen{{live.front(), 0}, {live.back(), groups - 1}};
  if (problem.is_backward()) return chosen;
  chosen.insert({{live.front(), groups - 1}, {live.back(), 0}});
  for (int extra = 0; extra < kSeededHeads; ++extra) chosen.insert({random.pick(live), random.between(0, groups - 1)});
  return chosen;
}

void add_forward_rows(int64_t batch, int64_t head, int64_t rows, Random& random, Sample& sample) {
  const int64_t last = (rows - 1) / kSampledRows;
  for (const int64_t block : std::set<int64_t>{0, random.between(0, last), last}) {
    sample.push_back({batch, head, block * kSampledRows, std::min((block + 1) * kSampledRows, rows)});
  }
}

}  // namespace

Sample choose_sample(const Problem& problem) {
  if (work_of(problem, {}) <= kWholeWork && footprint(problem) <= kWholeFootprint) return {};

  // dK and dV sum over every row of every head that shares them.
  const int64_t groups = problem.q_heads / (problem.is_backward() ? problem.head_group_size() : 1);
  const int64_t group_size = problem.q_heads / groups;
  Random random(problem.spec.seed);
  Sample sample;
  for (const auto& [batch, group] : choose_groups(problem, groups, random)) {
    for (int64_t head = group * group_size; head < (group + 1) * group_size; ++head) {
      if (problem.is_backward()) {
        sample.push_back({batch, head, 0, problem.queries[batch]});
      } else {
        add_forward_rows(batch, head, problem.queries[batch], random, sample);
      }
    }
  }
  if (const double work = work_of(problem, sample); work > kMaxWork) {
    throw Unsupported(
        fmt::format("even a sample has {:.3g} query-key pairs, above the limit of {:.3g}", work, kMaxWork));
  }
  return sample;
}

}  // namespace attest
