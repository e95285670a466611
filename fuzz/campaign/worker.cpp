#include "attest/fuzz/campaign/worker.hpp"

#include <algorithm>
#include <utility>

#include "attest/fuzz/generator/rule_breaker.hpp"
#include "attest/fuzz/shrinker/shrinker.hpp"
#include "attest/fuzz/triage/edges.hpp"
#include "attest/fuzz/triage/reduction.hpp"
#include "attest/fuzz/triage/removal.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/random.hpp"

namespace attest {
namespace {

constexpr double kInvalidShare = 0.1;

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

Scrutiny scrutiny_of(const CampaignSettings& settings, int64_t index, const Problem& problem) {
  Random random = stream_of(settings, kScrutinyStream, index);
  return Scrutiny::drawn(random, problem);
}

}  // namespace

Worker::Worker(const CampaignSettings& settings, std::vector<Cause> known)
    : settings_(settings),
      runner_(settings.target),
      generator_(runner_.engine(), settings.generator),
      triage_(std::move(known), runner_, settings.target.arch) {
  if (settings.invalid_graphs && !engine().sees_invalid_graphs()) {
    throw Unsupported("--invalid: attest refuses such graphs before this engine sees them; only an exec: engine does");
  }
  if (auto watched = settings.guidance ? profiler_.attach(runner_.device()) : nullptr) runner_.use(std::move(watched));
}

bool Worker::breaks_rule(int64_t index) const {
  return settings_.invalid_graphs && stream_of(settings_, kInvalidStream, index).chance(kInvalidShare);
}

TaskResult Worker::perform(const Task& task) {
  if (task.shrink) return {.task = task, .sightings = {shrunk(task.index, *task.shrink)}};
  // An invalid graph is drawn again from its number when it is shrunk.
  Draw draw = generator_.draw(task.index, breaks_rule(task.index) ? std::nullopt : task.parent);
  Problem problem = resolve(build_case(draw.blueprint));
  TaskResult result{.task = task, .spec = problem.spec, .genes = draw.genes, .redrawn = std::move(draw.redrawn)};
  breaks_rule(task.index) ? judge_rejection(problem, result) : judge({std::move(problem)}, result);
  if (result.outcome.verdict != Verdict::Unjudged && result.known.empty()) result.spec.reset();
  return result;
}

void Worker::judge(Run run, TaskResult& result) {
  const int64_t key_tile = generator_.aim_of(result.task.index).key_tile;
  const Scrutiny scrutiny = scrutiny_of(settings_, result.task.index, run.problem);
  profiler_.start();
  result.outcome = run.outcome = runner_.run(run.problem.spec, scrutiny);
  result.values = profiler_.stop();
  result.sizes = sizes_of(run.problem);
  result.is_long = spans_three_tiles(run.problem, key_tile);
  for (const Term& term : settings_.guidance ? terms_of(edges_of(run.problem, key_tile)) : Condition()) {
    result.edges.push_back(describe({term}));
  }

  Explanation explanation = triage_.explain(run, scrutiny);
  for (auto& known : explanation.known) {
    const auto is_alike = [&](const auto& other) {
      return other.first == known.first && symptom_of(other.second) == symptom_of(known.second);
    };
    if (std::ranges::none_of(result.known, is_alike)) result.known.push_back(std::move(known));
  }
  for (const Unexplained& failure : explanation.unexplained) {
    for (Sighting& sighting : trace(failure, triage_, runner_, scrutiny, key_tile))
      result.sightings.push_back(std::move(sighting));
  }
  if (run.outcome.is_cut_short() && result.sightings.empty()) result.outcome.verdict = Verdict::Unjudged;
}

void Worker::judge_rejection(const Problem& valid, TaskResult& result) {
  result.spec = break_one_rule(valid.spec, result.task.index);
  Outcome& outcome = result.outcome = runner_.expect_rejection(*result.spec);
  // An engine that refuses the graph unbroken too has not shown that it sees what is wrong with it.
  if (outcome.verdict == Verdict::Pass && !keeping_kernels(engine(), {})(valid)) {
    outcome = {.verdict = Verdict::Declined, .cause = "invalid", .reason = "it is declined unbroken too"};
  }
  for (const Finding& finding : outcome.findings) {
    if (const auto id = triage_.known_as(finding, nullptr, outcome)) {
      result.known.emplace_back(*id, finding);
    } else {
      result.sightings = group_untraced({finding}, *result.spec);
    }
  }
  outcome.kernels.clear();  // none of them was run
}

Sighting Worker::shrunk(int64_t index, Sighting sighting) {
  if (breaks_rule(index)) {
    const Problem valid = resolve(build_case(generator_.draw(index).blueprint));
    shrink(valid, [&](const Problem& small) {
      Case broken = break_one_rule(small.spec, index);
      const std::vector<Finding> findings = runner_.expect_rejection(broken).findings;
      if (!is_among(sighting.finding, findings)) return false;
      sighting.finding = findings.front();
      sighting.spec = std::move(broken);
      return true;
    });
    return sighting;
  }
  const Traits& traits = sighting.traits;
  const Condition keep = traits.edge.empty() ? Condition() : Condition{traits.terms.front()};
  Reduced reduced = reduce(resolve(sighting.spec), sighting.finding, runner_, triage_, keep);
  return {traits, std::move(reduced.finding), std::move(reduced.spec)};
}

TaskResult Worker::abandon(const Task& task, const std::string& reason) const {
  if (task.shrink) return {.task = task, .sightings = {*task.shrink}};
  return {.task = task,
          .outcome = {.verdict = Verdict::Unjudged, .reason = reason},
          .spec = build_case(generator_.draw(task.index, task.parent).blueprint)};
}

}  // namespace attest
