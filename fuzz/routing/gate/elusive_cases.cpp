#include "attest/fuzz/routing/gate/elusive_cases.hpp"

#include <algorithm>

#include "attest/fuzz/triage/condition.hpp"

namespace attest::routing {
namespace {

constexpr int64_t kDrawsForFarOffset = 64;
constexpr int64_t kDrawsForRareTail = 24;

Problem problem_of(const Draw& draw) { return resolve(build_case(draw.blueprint)); }

bool has_far_offset(const Problem& problem) {
  static const Term kFar[] = {{"any.batch_offset", {">=2GiB"}},
                              {"any.head_offset", {">=2GiB"}},
                              {"any.row_offset", {">=2GiB"}},
                              {"any.page_offset", {">=2GiB"}}};
  return std::ranges::any_of(kFar, [&](const Term& term) { return term.matches(problem, "") > 0; });
}

}  // namespace

Draw draw_far_offset(const Drawing& drawing) {
  for (int64_t attempt = 1;; ++attempt) {
    Draw draw = drawing(attempt);
    if (attempt == kDrawsForFarOffset || has_far_offset(problem_of(draw))) return draw;
  }
}

Genes with_large_size(int64_t turn, const Space& space, Random& random) {
  constexpr Size kInTurn[] = {kQueries, kKeys, kBatches, kKvHeads, kGroupSize};
  const Size size = kInTurn[turn % std::ssize(kInTurn)];
  Sizes ones;
  ones.fill(1);
  const int64_t limit = limit_of(size, space, ones);
  Genes genes;
  std::ranges::generate(genes.seeds, [&] { return random.bits(); });
  genes.pins[kQueries] = random.between(1, 4);
  genes.pins[kKeys] = random.between(2, 40);
  if (size == kKvHeads || size == kGroupSize) genes.pins[kBatches] = genes.pins[kKvHeads] = 1;
  genes.pins[size] = random.between(limit / 2 + 1, limit);
  return genes;
}

std::map<int64_t, double> TailCensus::tails_of(const Problem& problem) const {
  std::map<int64_t, double> tails;
  for (size_t batch = 0; batch < problem.keys.size(); ++batch) {
    if (problem.keys[batch] == 0) continue;
    double& weight = tails[problem.keys[batch] % key_tile_];
    weight = std::max(weight, static_cast<double>(std::min(problem.queries[batch], query_tile_)) / query_tile_);
  }
  return tails;
}

void TailCensus::add(const Problem& problem) {
  for (const auto& [tail, weight] : tails_of(problem)) counts_[tail] += weight;
}

Draw TailCensus::draw_rare_tail(const Drawing& drawing) const {
  Draw best;
  double best_rarity = -1;
  for (int64_t attempt = 1; attempt <= kDrawsForRareTail; ++attempt) {
    Draw draw = drawing(attempt);
    double rarity = 0;
    for (const auto& [tail, weight] : tails_of(problem_of(draw))) {
      rarity += weight / (1 + (counts_.contains(tail) ? counts_.at(tail) : 0));
    }
    if (rarity <= best_rarity) continue;
    best_rarity = rarity;
    best = std::move(draw);
  }
  return best;
}

}  // namespace attest::routing
