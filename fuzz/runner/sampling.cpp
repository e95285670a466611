#include "attest/fuzz/runner/sampling.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <optional>
#include <ranges>
#include <set>

#include "attest/reference/support/error.hpp"
#include "attest/reference/support/random.hpp"
#include "attest/reference/tensor_data.hpp"

namespace attest {
namespace {

// In query-key pairs. The first takes the executor a few seconds, the second about ten minutes. A sample grows
// beyond what it must hold until it costs as much as a problem that runs whole may.
constexpr double kWholeWork = 0x1p27;
constexpr double kMaxWork = 0x1p35;
constexpr double kWholeFootprint = 0x1p30;
constexpr int64_t kSampledRows = 64;
// However few of its rows are judged, a workgroup computes them all, and however small it is, it must be started.
constexpr int64_t kWorkgroupRows = 256;
constexpr double kLeastWork = 0x1p12;

double work_of(const Problem& problem, const Sample& sample) {
  double work = 0;
  for (const RowRange& range : sample) work += 1.0 * (range.end - range.begin) * problem.keys[range.batch];
  for (int64_t batch = 0; sample.empty() && batch < problem.batches; ++batch) {
    work += 1.0 * problem.q_heads * problem.queries[batch] * problem.keys[batch];
  }
  return work;
}

// A batch and a group of heads. Forward, a group is one head; dK and dV sum over every head that shares them.
using Pair = std::pair<int64_t, int64_t>;

class Sampler {
 public:
  explicit Sampler(const Problem& problem)
      : problem_(problem),
        group_size_(problem.is_backward() ? problem.head_group_size() : 1),
        groups_(problem.q_heads / group_size_) {
    for (int64_t batch = 0; batch < problem.batches; ++batch) {
      (problem.queries[batch] > 0 && problem.keys[batch] > 0 ? live_ : empty_).push_back(batch);
    }
  }

  Sample choose() {
    if (live_.empty()) return {};
    require_every_head_and_batch();
    const std::vector<Pair> others = affordable_others();
    const auto fits = [&](size_t count) {
      return footprint(problem_, rows_of(std::span(others).first(count))) <= kWholeFootprint;
    };
    const auto counts = std::views::iota(size_t{1}, others.size() + 1);
    return rows_of(std::span(others).first(std::ranges::partition_point(counts, fits) - counts.begin()));
  }

 private:
  void require_every_head_and_batch() {
    // A diagonal from the first head of the first batch to the last head of the last.
    const int64_t steps = std::max<int64_t>({std::ssize(live_) - 1, groups_ - 1, 1});
    for (int64_t step = 0; step <= steps; ++step) {
      required_.emplace(live_[step * (std::ssize(live_) - 1) / steps], step * (groups_ - 1) / steps);
    }
    if (!problem_.is_backward()) required_.insert({{live_.front(), groups_ - 1}, {live_.back(), 0}});
    // These hold only zeros, so they say nothing about a head.
    for (const int64_t batch : empty_) required_.emplace(batch, batch % groups_);
  }

  bool is_corner(const Pair& pair) const {
    return (pair.first == live_.front() || pair.first == live_.back()) &&
           (pair.second == 0 || pair.second == groups_ - 1);
  }

  double cost_of(const Pair& pair) const {
    const int64_t queries = problem_.queries[pair.first];
    const int64_t rows = problem_.is_backward() ? group_size_ * queries : std::min(queries, kWorkgroupRows);
    return std::max(kLeastWork, 1.0 * rows * problem_.keys[pair.first]);
  }

  // In a seeded order: a stride that is coprime to the number of pairs meets each once.
  std::vector<Pair> affordable_others() const {
    Random random(problem_.spec.seed);
    const int64_t pairs = std::ssize(live_) * groups_;
    int64_t stride = random.between(1, pairs);
    while (std::gcd(stride, pairs) != 1) ++stride;
    double work = 0;
    for (const Pair& pair : required_) work += cost_of(pair);
    std::vector<Pair> others;
    for (int64_t seen = 0, at = random.between(0, pairs - 1); seen < pairs; ++seen, at = (at + stride) % pairs) {
      const Pair pair{live_[at / groups_], at % groups_};
      if (required_.contains(pair)) continue;
      work += cost_of(pair);
      if (work > kWholeWork) break;
      others.push_back(pair);
    }
    return others;
  }

  // The first and the last block in which the band leaves a key visible. The others are zeros in any head.
  std::optional<std::pair<int64_t, int64_t>> blocks_with_keys(int64_t batch) const {
    const auto rows = std::views::iota(int64_t{0}, problem_.queries[batch]);
    const auto first_without = [&](auto holds) {
      return std::ranges::partition_point(rows, [&](int64_t row) { return holds(problem_.visible_keys(batch, row)); }) -
             rows.begin();
    };
    const auto begin = static_cast<int64_t>(first_without([](KeyRange keys) { return keys.end == 0; }));
    const auto end =
        static_cast<int64_t>(first_without([&](KeyRange keys) { return keys.begin < problem_.keys[batch]; }));
    if (begin >= end) return std::nullopt;
    return std::pair{begin / kSampledRows, (end - 1) / kSampledRows};
  }

  void add_forward_rows(const Pair& pair, Sample& sample) const {
    const auto [batch, head] = pair;
    const int64_t queries = problem_.queries[batch];
    const int64_t rows = queries > 0 ? queries : problem_.layout(Port::O).stored_rows(batch);
    if (rows == 0) return;
    const int64_t last = (rows - 1) / kSampledRows;
    const auto [first_seeing, last_seeing] = blocks_with_keys(batch).value_or(std::pair<int64_t, int64_t>{0, last});
    Random random(derive_seed(problem_.spec.seed, batch * groups_ + head));
    std::set<int64_t> blocks{random.between(first_seeing, last_seeing)};
    if (is_corner(pair)) blocks.insert({0, last});
    for (const int64_t block : blocks) {
      sample.push_back({batch, head, block * kSampledRows, std::min((block + 1) * kSampledRows, rows)});
    }
  }

  Sample rows_of(std::span<const Pair> others) const {
    std::set<Pair> pairs = required_;
    pairs.insert(others.begin(), others.end());
    Sample sample;
    for (const Pair& pair : pairs) {
      if (!problem_.is_backward()) {
        add_forward_rows(pair, sample);
        continue;
      }
      for (int64_t head = pair.second * group_size_; head < (pair.second + 1) * group_size_; ++head) {
        sample.push_back({pair.first, head, 0, problem_.queries[pair.first]});
      }
    }
    return sample;
  }

  const Problem& problem_;
  int64_t group_size_;
  int64_t groups_;
  std::vector<int64_t> live_;   // the batches that have queries and keys
  std::vector<int64_t> empty_;  // the others
  std::set<Pair> required_;
};

}  // namespace

Sample choose_sample(const Problem& problem) {
  if (work_of(problem, {}) <= kWholeWork && footprint(problem) <= kWholeFootprint) return {};
  Sample sample = Sampler(problem).choose();
  if (const double work = work_of(problem, sample); work > kMaxWork) {
    throw Unsupported(fmt::format(
        "even a sample of every head and batch has {:.3g} query-key pairs, above the limit of {:.3g}", work, kMaxWork));
  }
  const bool holds_everything = problem.is_backward() && std::ssize(sample) == problem.batches * problem.q_heads;
  return holds_everything ? Sample() : sample;
}

}  // namespace attest
