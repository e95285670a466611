// A case, and the same with one more of its edges removed at each step. Steps are run only when asked about.
#pragma once

#include <functional>

#include "attest/fuzz/triage/edges.hpp"
#include "attest/fuzz/triage/triage.hpp"

namespace attest {

class Descent {
 public:
  Descent(Run start, const Admission& admits, Runner& runner, const Scrutiny& scrutiny, int64_t key_tile);

  // A step that `shows`, and whose next does not, if it has one. The first is taken to show.
  size_t last_showing(const std::function<bool(const Outcome&)>& shows);

  const Problem& problem(size_t step) const { return steps_[step].problem; }
  const Outcome& outcome(size_t step);
  const Edge* edge(size_t step) const {
    return steps_[step].edge ? &*steps_[step].edge : nullptr;
  }  // that the next lacks

  // The unusual terms of a step that the kernel can do without.
  Condition optional_terms(size_t step) const;

 private:
  struct Step {
    Problem problem;
    std::optional<Outcome> outcome;
    std::optional<Edge> edge;
  };

  Runner& runner_;
  const Scrutiny& scrutiny_;
  int64_t key_tile_;
  std::vector<Step> steps_;
};

}  // namespace attest
