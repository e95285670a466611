#include "attest/fuzz/triage/reduction.hpp"

#include <algorithm>

#include "attest/fuzz/shrinker/shrinker.hpp"
#include "attest/fuzz/triage/edges.hpp"
#include "attest/fuzz/triage/removal.hpp"

namespace attest {

Reduced reduce(const Problem& problem, const Finding& finding, Runner& runner, const Triage& triage,
               const Condition& keep) {
  // Hundreds of runs follow, so each check that the fault does not need is dropped.
  const std::vector<Schedule> all = Scrutiny::full().schedules;
  std::vector<Scrutiny> choices{{}, {.sanitize = true}};
  for (const Schedule schedule : all) choices.push_back({.schedules = {schedule}});
  std::vector<RoutedKernel> kernels;
  const auto scrutiny = std::ranges::find_if(choices, [&](Scrutiny& choice) {
    choice.explain = false;
    Outcome outcome = runner.run(problem.spec, choice);
    kernels = std::move(outcome.kernels);
    return is_among(finding, outcome.findings);
  });
  if (scrutiny == choices.end()) return {problem.spec, finding};

  const Admission admits = keeping_kernels(runner.engine(), kernels);
  const std::set<size_t> triggered = triage.triggered_by(problem, kernels);
  // A timing finding is its instruction, whatever else the small case may show.
  const auto may_slip = [&](const Problem& small) {
    return !finding.is_at_instruction() &&
           (gains_edge(small, problem) || !std::ranges::includes(triggered, triage.triggered_by(small, kernels)));
  };
  Reduced reduced{.finding = finding};
  reduced.spec = shrink(problem, [&](const Problem& small) {
    return holds(keep, small, "") && !may_slip(small) && admits(small) &&
           is_among(finding, runner.run(small.spec, *scrutiny).findings);
  });

  scrutiny->explain = true;
  for (const Finding& shown : runner.run(reduced.spec, *scrutiny).findings) {
    if (shown.verdict == finding.verdict && same_fault(shown, finding)) reduced.finding = shown;
  }
  return reduced;
}

}  // namespace attest
