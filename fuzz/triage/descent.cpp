#include "attest/fuzz/triage/descent.hpp"

#include <algorithm>

#include "attest/fuzz/triage/removal.hpp"

namespace attest {

Descent::Descent(Run start, const Admission& admits, Runner& runner, const Scrutiny& scrutiny, int64_t key_tile)
    : runner_(runner), scrutiny_(scrutiny), key_tile_(key_tile) {
  steps_.push_back({std::move(start.problem), std::move(start.outcome)});
  // One removal can bring back an unusual edge, such as rows without keys, so those get a second try.
  std::vector<Term> tried;
  const auto is_open = [&](const Edge& edge) {
    return std::ranges::count(tried, edge.steps.front()) < (edge.kind == Edge::Kind::Ordinary ? 1 : 2);
  };
  while (true) {
    const std::vector<Edge> edges = edges_of(steps_.back().problem, key_tile);
    const auto next = std::ranges::find_if(edges, is_open);
    if (next == edges.end()) return;
    const Term& term = next->steps.front();
    auto changed = without({term}, steps_.back().problem, "", admits);
    tried.insert(tried.end(), changed ? 1 : 2, term);
    if (!changed) continue;
    steps_.back().edge = *next;
    steps_.push_back({*std::move(changed)});
  }
}

size_t Descent::last_showing(const std::function<bool(const Outcome&)>& shows) {
  size_t showing = 0;
  size_t cured = steps_.size();
  // Most faults go with one of the first edges.
  for (size_t stride = 1; cured - showing > 1; stride *= 2) {
    const size_t step = std::min(showing + stride, (showing + cured) / 2);
    (shows(outcome(step)) ? showing : cured) = step;
  }
  return showing;
}

const Outcome& Descent::outcome(size_t step) {
  std::optional<Outcome>& outcome = steps_[step].outcome;
  return outcome ? *outcome : outcome.emplace(runner_.run(problem(step).spec, scrutiny_));
}

Condition Descent::optional_terms(size_t step) const {
  std::vector<Edge> edges = edges_of(problem(step), key_tile_);
  std::erase_if(edges, [&](const Edge& edge) {
    return edge.kind == Edge::Kind::Ordinary || edge.steps.front().matches(steps_.back().problem, "") > 0;
  });
  return terms_of(edges);
}

}  // namespace attest
