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
  const Admission has_no_new_trigger = triage.keeping_out_triggers(problem, kernels);
  // A timing finding is its instruction, whatever else the small case may show.
  const auto may_slip = [&](const Problem& small) {
    return !finding.is_at_instruction() && (gains_edge(small, problem) || !has_no_new_trigger(small));
  };
  const auto shrunk_while = [&](const std::function<bool(const Case&)>& fails) {
    return shrink(problem, [&](const Problem& small) {
      return holds(keep, small, "") && !may_slip(small) && admits(small) && fails(small.spec);
    });
  };
  const auto diagnosed_in = [&](Case spec) {
    Scrutiny explaining = *scrutiny;
    explaining.explain = true;
    Reduced reduced{std::move(spec), finding};
    if (finding.kind == FaultKind::WrongMask) reduced.finding.kind = FaultKind::WrongValue;  // until it is seen again
    for (const Finding& shown : runner.run(reduced.spec, explaining).findings) {
      if (shown.verdict == finding.verdict && same_fault(shown, finding)) reduced.finding = shown;
    }
    return reduced;
  };
  Reduced reduced = diagnosed_in(
      shrunk_while([&](const Case& small) { return is_among(finding, runner.run(small, *scrutiny).findings); }));

  // A wrong mask can shrink to a row of zeros, which shows no mask. Probing costs many runs, so it is the second try.
  const auto shows_mask = [&](const Case& spec) { return diagnosed_in(spec).finding.kind == FaultKind::WrongMask; };
  if (reduced.finding.kind != FaultKind::WrongValue || !shows_mask(problem.spec)) return reduced;
  return diagnosed_in(shrunk_while(shows_mask));
}

}  // namespace attest
