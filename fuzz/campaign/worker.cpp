#include "attest/fuzz/campaign/worker.hpp"

#include <algorithm>
#include <utility>

#include "attest/fuzz/generator/rule_breaker.hpp"
#include "attest/fuzz/shrinker/shrinker.hpp"
#include "attest/reference/support/random.hpp"

namespace attest {
namespace {

constexpr double kInvalidShare = 0.1;
// The costlier checks each go to a share of the cases. What they find rarely needs a rare graph as well.
constexpr double kSanitizedShare = 0.25;
constexpr double kRescheduledShare = 0.25;

// Apart from the generator's streams.
enum Stream : uint64_t { kInvalidStream = 100, kScrutinyStream };

Random stream_of(const CampaignSettings& settings, Stream stream, int64_t index) {
  return Random(derive_seed(derive_seed(settings.generator.seed, stream), index));
}

bool spans_three_tiles(const Problem& problem, int64_t key_tile) {
  for (int64_t batch = 0; batch < problem.batches; ++batch) {
    if (problem.queries[batch] > 0 && problem.keys[batch] > 2 * key_tile) return true;
  }
  return false;
}

bool is_about_values(FaultKind kind) {
  return kind == FaultKind::WrongValue || kind == FaultKind::WrongMask || kind == FaultKind::PaddingLeak;
}

bool has_wrong_value(Runner& runner, const Case& spec, const std::string& kernel) {
  const std::vector<Finding> findings = runner.run(spec, {.explain = false}).findings;
  return std::any_of(findings.begin(), findings.end(), [&](const Finding& finding) {
    return finding.kind == FaultKind::WrongValue && finding.kernel == kernel;
  });
}

}  // namespace

Worker::Worker(const CampaignSettings& settings)
    : settings_(settings), runner_(settings.target), generator_(runner_.engine(), settings.generator) {}

bool Worker::breaks_rule(int64_t index) const {
  return settings_.invalid_graphs && stream_of(settings_, kInvalidStream, index).chance(kInvalidShare);
}

Scrutiny Worker::scrutiny_of(int64_t index, const Blueprint& blueprint) const {
  Random random = stream_of(settings_, kScrutinyStream, index);
  Scrutiny scrutiny{.sanitize = random.chance(kSanitizedShare)};
  if (random.chance(kRescheduledShare) || blueprint.attributes.deterministic) {
    scrutiny.schedules = {random.pick(Scrutiny::full().schedules)};
  }
  return scrutiny;
}

TaskResult Worker::describe_task(const Task& task, const Draw& draw) const {
  const Problem problem = resolve(build_case(draw.blueprint));
  TaskResult result{.task = task, .genes = draw.genes, .shape = describe(problem), .spec = problem.spec};
  if (breaks_rule(task.index)) {
    result.spec = break_one_rule(problem.spec, task.index);
  } else {
    result.traits = traits_of(problem);
    result.is_long = spans_three_tiles(problem, generator_.aim_of(task.index).key_tile);
  }
  return result;
}

TaskResult Worker::perform(const Task& task) {
  Draw draw = generator_.draw(task.index, task.parent);
  if (task.shrink) return shrink_task(task, std::move(draw));

  TaskResult result = describe_task(task, draw);
  result.outcome = breaks_rule(task.index) ? runner_.expect_rejection(*result.spec)
                                           : runner_.run(*result.spec, scrutiny_of(task.index, draw.blueprint));
  if (result.outcome.verdict != Verdict::Unjudged) result.spec.reset();
  return result;
}

TaskResult Worker::shrink_task(const Task& task, Draw draw) {
  Finding shown = *task.shrink;
  Scrutiny scrutiny = scrutiny_of(task.index, draw.blueprint);
  const auto shows_fault = [&](const Case& spec) {
    const Outcome outcome = breaks_rule(task.index) ? runner_.expect_rejection(break_one_rule(spec, task.index))
                                                    : runner_.run(spec, scrutiny);
    const auto same = std::find_if(outcome.findings.begin(), outcome.findings.end(),
                                   [&](const Finding& finding) { return finding.same_fault(shown); });
    if (same != outcome.findings.end()) shown = *same;
    return same != outcome.findings.end();
  };

  // Hundreds of runs follow, so each check that the fault does not need is dropped.
  if (shown.kind != FaultKind::Nondeterministic) scrutiny.schedules.clear();
  scrutiny.explain = is_about_values(shown.kind);
  if (std::exchange(scrutiny.sanitize, false)) scrutiny.sanitize = !shows_fault(build_case(draw.blueprint));

  // Explaining a wrong value takes dozens of runs. It is usually enough to do so once, for the smallest case.
  std::optional<Blueprint> small;
  if (scrutiny.explain)
    small = shrink(draw.blueprint, [&](const Case& spec) { return has_wrong_value(runner_, spec, shown.kernel); });
  draw.blueprint = small && shows_fault(build_case(*small)) ? *small : shrink(draw.blueprint, shows_fault);

  TaskResult result = describe_task(task, draw);
  result.outcome = {.verdict = shown.verdict, .findings = {shown}};
  return result;
}

TaskResult Worker::abandon(const Task& task, const std::string& reason) const {
  TaskResult result = describe_task(task, generator_.draw(task.index, task.parent));
  result.outcome = task.shrink ? Outcome{.verdict = task.shrink->verdict, .findings = {*task.shrink}}
                               : Outcome{.verdict = Verdict::Unjudged, .reason = reason};
  return result;
}

}  // namespace attest
