#include "attest/fuzz/routing/gate/witness.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "attest/fuzz/routing/requests/meaning.hpp"
#include "attest/fuzz/shrinker/shrinker.hpp"
#include "attest/oracles/probes/mask_probe.hpp"
#include "attest/reference/support/arithmetic.hpp"
#include "attest/reference/support/error.hpp"

namespace attest::routing {
namespace {

constexpr int kShrinkRuns = 60;
constexpr int kSampledShrinkRuns = 8;

// The first keys (backward: queries) of slices that cover the sequence, or are spread evenly over it.
std::vector<int64_t> probe_starts(const Problem& problem, int64_t most) {
  const int64_t length = problem.is_backward() ? problem.max_queries : problem.max_keys;
  const int64_t last = std::max<int64_t>(length - problem.v_dim, 0);
  const int64_t count = std::min(divide_up(length, problem.v_dim), most);
  std::vector<int64_t> starts(count);
  for (int64_t slice = 0; slice < count; ++slice) starts[slice] = last - last * slice / std::max<int64_t>(count - 1, 1);
  return starts;
}

Testimony testimony_of(const Outcome& outcome) {
  if (outcome.verdict == Verdict::Fail) {
    const Finding& finding = outcome.findings.front();
    return {Standing::Wrong, fmt::format("{}: {}", name_of(finding.kind), finding.summary), finding.detail};
  }
  if (!is_judged(outcome.verdict)) return {Standing::NotRun, "not judged: " + outcome.reason};
  return {Standing::Right, outcome.sampled ? "right on a sample of rows" : "right"};
}

}  // namespace

Ruling rule(Change change, Standing base, Standing head) {
  using enum Standing;
  switch (change) {
    case Change::Unchanged:
    case Change::CauseChanged:
    case Change::WordingOnly:
      return Ruling::Harmless;
    case Change::EngineFailed:
      return head == Wrong ? Ruling::Regression : Ruling::Unverified;
    case Change::Lost:
      return base == Right ? Ruling::Regression : base == Wrong ? Ruling::Fix : Ruling::Unverified;
    case Change::BinaryChanged:
    case Change::LaunchChanged:
      if (base == Wrong && head == Wrong) return Ruling::StillWrong;
      break;
    case Change::Gained:
    case Change::Rerouted:
      break;
  }
  if (head == Wrong) return Ruling::Regression;
  if (base == NotRun || head == NotRun) return Ruling::Unverified;
  return base == Wrong ? Ruling::Fix : Ruling::Verified;
}

Bench::Bench(const EngineSource& base, const EngineSource& head, const std::string& arch, const std::string& device,
             int threads)
    : arch_(arch) {
  for (const auto& [side, source] : {std::pair{&base_, &base}, {&head_, &head}}) {
    try {
      side->engine = (*source)(arch);
      side->runner.emplace(side->engine, open_device(device, arch), threads);
    } catch (const InputError& error) {
      side->obstacle = fmt::format("not run: {}", error.what());
    } catch (const Unsupported& error) {
      side->obstacle = fmt::format("not run: {}", error.what());
    }
  }
}

const Engine* Bench::runnable_head() const { return base_.runner && head_.runner ? head_.engine.get() : nullptr; }

Witness Bench::without_a_run() const {
  const auto excuse = [](const Side& side) {
    return Testimony{Standing::NotRun, side.runner ? "no case was judged" : side.obstacle};
  };
  return {Ruling::Unverified, excuse(base_), excuse(head_)};
}

Testimony Bench::testify(Side& side, const Answer& answer, int probes, Witness& witness) {
  if (!answer.routed()) {
    const bool at_fault = answer.kind == Answer::Kind::Failed && answer.cause != kNotAsked;
    return {at_fault ? Standing::Wrong : Standing::NotServed, fmt::format("{} ({})", answer.summary(), answer.detail)};
  }
  if (!side.runner) return {Standing::NotRun, side.obstacle};
  const auto run = [&](const Case& spec) {
    ++runs_;
    const Outcome outcome = side.runner->run(spec, {.explain = explain_});
    witness.sampled = witness.sampled || outcome.sampled;
    return testimony_of(outcome);
  };
  Testimony seeded = run(witness.request);
  if (seeded.standing != Standing::Right) return seeded;

  // One key too many among a thousand stays within the bound of seeded inputs.
  for (const int64_t first : probe_starts(resolve(witness.request), witness.sampled ? 1 : probes)) {
    Case probe = as_mask_probe(witness.request, first);
    Testimony probed = run(probe);
    if (probed.standing != Standing::Wrong) continue;
    witness.probe = std::move(probe);
    return probed;
  }
  return seeded;
}

Witness Bench::examine(const Answer& base, const Answer& head, Case request, std::optional<Blueprint> blueprint,
                       int probes) {
  Witness witness{.request = std::move(request), .blueprint = std::move(blueprint)};
  const Change change = classify(base, head);
  witness.base = testify(base_, base, probes, witness);
  witness.head = testify(head_, head, probes, witness);
  witness.ruling = rule(change, witness.base.standing, witness.head.standing);
  // An engine that failed before this change is no more broken by it, and no more judged.
  if (change == Change::EngineFailed && base.kind == Answer::Kind::Failed) witness.ruling = Ruling::Unverified;
  return witness;
}

std::pair<Answer, Answer> Bench::ask_both(const Problem& problem) const {
  return {ask(*base_.engine, problem), ask(*head_.engine, problem)};
}

std::optional<Witness> Bench::examine(const Blueprint& blueprint) {
  const Problem problem = resolve(build_case(blueprint));
  const auto [base, head] = ask_both(problem);
  if (classify(base, head) != Change::BinaryChanged) return std::nullopt;
  return examine(base, head, problem.spec, blueprint, 1);
}

Witness Bench::minimise(Witness witness, const Condition& condition) {
  if (!base_.engine || !head_.engine || !witness.has_request()) return witness;
  const Problem start = resolve(witness.request);
  const auto answers = ask_both(start);
  const Change change = classify(answers.first, answers.second);
  if (change == Change::EngineFailed) return witness;
  // Where nobody is wrong, a smaller case is still evidence only if its mask is no simpler.
  const bool all_right = witness.base.standing != Standing::Wrong && witness.head.standing != Standing::Wrong;
  int runs_left = witness.sampled ? kSampledShrinkRuns : kShrinkRuns;

  const auto shows_the_same = [&](const Case& spec) {
    const Problem problem = resolve(spec);
    if (runs_left <= 0 || !holds(condition, problem, arch_)) return false;
    if (all_right && mask_traits(problem) != mask_traits(start)) return false;
    const auto [base, head] = ask_both(problem);
    if (base.summary() != answers.first.summary() || head.summary() != answers.second.summary()) return false;
    if (classify(base, head) != change) return false;
    --runs_left;
    return examine(base, head, spec, std::nullopt).ruling == witness.ruling;
  };
  const Case smallest = witness.blueprint ? build_case(shrink(*witness.blueprint, shows_the_same)) : witness.request;

  explain_ = true;
  const auto [base, head] = ask_both(resolve(smallest));
  Witness explained = examine(base, head, smallest, std::nullopt);
  explain_ = false;
  return explained.ruling == witness.ruling ? explained : witness;
}

std::string mask_traits(const Problem& problem) {
  const Band& band = problem.band;
  std::string traits;
  const auto add = [&](auto... flags) { ((traits += flags ? '1' : '0'), ...); };
  // Under either alignment, since a router may take one for the other.
  for (const Diagonal diagonal : {Diagonal::TopLeft, Diagonal::BottomRight}) {
    const Band active = without_idle_bounds({band.left, band.right, diagonal}, problem.max_queries, problem.max_keys);
    add(active.left.has_value(), active.right.has_value(), band.diagonal == diagonal);
  }
  const Attributes& attributes = problem.attributes();
  add(problem.max_queries == 1, problem.max_keys == 1,
      problem.max_queries<problem.max_keys, problem.max_queries> problem.max_keys, attributes.causal_mask,
      attributes.causal_mask_bottom_right, attributes.scale.has_value(), problem.scale > 0, problem.scale < 0);
  Features features = features_of(problem);
  features.set(Feature::Gqa, false);
  for (const Feature feature : all_features()) add(features.has(feature));
  return traits;
}

}  // namespace attest::routing
