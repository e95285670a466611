#include "attest/fuzz/triage/triage.hpp"

#include <algorithm>

#include "attest/fuzz/shrinker/cuts.hpp"
#include "attest/fuzz/triage/landmarks.hpp"
#include "attest/reference/cases/blueprint_of.hpp"
#include "attest/reference/support/error.hpp"

namespace attest {
namespace {

// Removing one trigger can bring on another.
constexpr int kMostRemovals = 8;

bool is_pinned(const Cause& cause, const Finding& finding) {
  return cause.hashes.contains(finding.hash) ||
         (finding.is_at_instruction() && is_marked(finding.landmark, cause.marks));
}

// Whatever its trigger, a cause that lists instructions explains no other.
bool goes_by_marks(const Cause& cause, const Finding& finding) {
  return finding.is_at_instruction() && !cause.marks.empty();
}

// What differs from one order of the waves to the next is put down to a known race in the same run.
bool follows_from_race(const Cause& cause, const Finding& finding, const Outcome& outcome) {
  return finding.kind == FaultKind::Nondeterministic && std::ranges::any_of(outcome.findings, [&](const Finding& race) {
           return goes_by_marks(cause, race) && cause.has_symptom(race) && is_pinned(cause, race);
         });
}

// The bound may change from release to release, and what the kernel wrote does not.
std::string_view observation_in(std::string_view summary) { return summary.substr(0, summary.find(" within ")); }

bool matches_any(const Pattern& pattern, const std::vector<RoutedKernel>& kernels) {
  return std::ranges::any_of(kernels, [&](const RoutedKernel& kernel) { return pattern.found_in(kernel.name); });
}

}  // namespace

Triage::Triage(std::vector<Cause> causes, Runner& runner, std::string arch) : runner_(runner), arch_(std::move(arch)) {
  entries_.reserve(causes.size());
  for (Cause& cause : causes) {
    auto kernels = std::make_unique<Pattern>(cause.kernels, cause.id);
    entries_.push_back({std::move(cause), std::move(kernels)});
  }
}

std::vector<Cause> Triage::causes() const {
  std::vector<Cause> causes;
  causes.reserve(entries_.size());
  for (const Entry& entry : entries_) causes.push_back(entry.cause);
  return causes;
}

const Cause* Triage::find(const std::string& id) const {
  const auto found = std::ranges::find_if(entries_, [&](const Entry& entry) { return entry.cause.id == id; });
  return found != entries_.end() ? &found->cause : nullptr;
}

const Replay& Triage::replay(size_t cause) {
  Entry& entry = entries_[cause];
  if (entry.replay) return *entry.replay;
  try {
    return entry.replay.emplace(entry.cause.example && !entry.cause.fixed ? run_example(entry) : Replay());
  } catch (const InputError&) {  // the example is one of another engine, with other options
    return entry.replay.emplace();
  }
}

Replay Triage::run_example(Entry& entry) {
  Cause& cause = entry.cause;
  const Example& example = *cause.example;
  const bool is_invalid = !resolve_if_valid(example.spec);
  const bool is_unpinned = cause.triggers.empty() && cause.hashes.empty() && cause.marks.empty();
  Outcome outcome;
  std::vector<Finding> shown;
  // Most examples show in one plain run. A summary that is to be compared needs the same diagnosis as before.
  for (Scrutiny scrutiny : {Scrutiny(), Scrutiny::full()}) {
    if (!shown.empty() && !(is_unpinned && shown.front().is_at_instruction())) break;
    scrutiny.explain = is_unpinned;
    outcome = is_invalid ? runner_.expect_rejection(example.spec) : runner_.run(example.spec, scrutiny);
    shown = outcome.findings;
    std::erase_if(shown, [&](const Finding& finding) { return !cause.has_symptom(finding); });
  }
  // A case that is declined, or goes to another kernel, says nothing of this one.
  const bool ran_kernel = uses_kernel(outcome.kernels, example.kernel) || outcome.kernels.empty();
  if (!ran_kernel || (shown.empty() && (!is_judged(outcome.verdict) || outcome.is_cut_short()))) return {};
  if (shown.empty()) {
    const bool is_fine = std::ranges::none_of(outcome.findings, is_harmful);
    return {is_fine ? Replay::Status::Passes : Replay::Status::NotTried};
  }

  const auto is_unchanged = [&](const Finding& each) {
    return observation_in(each.summary) == observation_in(example.summary);
  };
  if (is_unpinned && std::ranges::any_of(shown, is_unchanged)) {
    for (const Finding& finding : shown) {
      entry.knows_unhashed = entry.knows_unhashed || finding.hash.empty();
      if (!finding.hash.empty()) cause.hashes.insert(finding.hash);
      if (finding.is_at_instruction()) cause.marks.insert(finding.landmark.mark);
    }
  }
  const auto found = std::ranges::find_if(shown, [&](const Finding& finding) {
    return !cause.triggers.empty() || cause.is_leak() || entry.knows_unhashed || is_pinned(cause, finding);
  });
  return {Replay::Status::Shows, found != shown.end() ? std::optional(*found) : std::nullopt};
}

bool Triage::fits(size_t cause, const Finding& finding, const Outcome& outcome) {
  const Entry& entry = entries_[cause];
  if (entry.cause.fixed || !entry.cause.has_symptom(finding)) return false;
  // Any pass of a route may be to blame for an output.
  const bool in_route = !finding.is_at_instruction() && matches_any(*entry.kernels, outcome.kernels);
  if (!in_route && !entry.kernels->found_in(finding.kernel)) return false;
  // Where its example has been mended, whatever still fails has another cause.
  return replay(cause).status != Replay::Status::Passes || !uses_kernel(outcome.kernels, entry.cause.example->kernel);
}

std::optional<std::string> Triage::known_as(const Finding& finding, const Problem* problem, const Outcome& outcome) {
  for (size_t index = 0; index < entries_.size(); ++index) {
    const Entry& entry = entries_[index];
    const Cause& cause = entry.cause;
    if (follows_from_race(cause, finding, outcome) && fits(index, finding, outcome)) return cause.id;
    const bool is_triggered = goes_by_marks(cause, finding) || cause.triggers.empty() ||
                              (cause.is_leak() && problem != nullptr && cause.trigger_in(*problem, arch_) != nullptr);
    if (!is_triggered || !fits(index, finding, outcome)) continue;
    if (cause.is_leak() || is_pinned(cause, finding) || (finding.hash.empty() && entry.knows_unhashed)) return cause.id;
  }
  return std::nullopt;
}

std::set<size_t> Triage::triggered_by(const Problem& problem, const std::vector<RoutedKernel>& kernels) const {
  std::set<size_t> causes;
  for (size_t index = 0; index < entries_.size(); ++index) {
    const Entry& entry = entries_[index];
    if (entry.cause.triggers.empty() || entry.cause.is_leak()) continue;
    if ((kernels.empty() || matches_any(*entry.kernels, kernels)) &&
        entry.cause.trigger_in(problem, arch_) != nullptr) {
      causes.insert(index);
    }
  }
  return causes;
}

Admission Triage::keeping_out_triggers(const Problem& problem, const std::vector<RoutedKernel>& kernels) const {
  return [this, kernels, triggered = triggered_by(problem, kernels)](const Problem& changed) {
    return std::ranges::includes(triggered, triggered_by(changed, kernels));
  };
}

std::optional<Run> Triage::cure(const Run& run, const std::vector<size_t>& causes, const Scrutiny& scrutiny) {
  const Admission admits = keeping_kernels(runner_.engine(), run.outcome.kernels);
  std::optional<Problem> changed = run.problem;
  for (int removals = 0; changed && removals <= kMostRemovals; ++removals) {
    const Condition* trigger = nullptr;
    for (const size_t cause : causes) {
      if (trigger == nullptr) trigger = entries_[cause].cause.trigger_in(*changed, arch_);
    }
    if (trigger != nullptr) {
      // Two triggers that lie side by side would otherwise hand the case back and forth.
      const Admission keeps_out = keeping_out_triggers(*changed, run.outcome.kernels);
      auto clear =
          without(*trigger, *changed, arch_, [&](const Problem& each) { return keeps_out(each) && admits(each); });
      changed = clear ? std::move(clear) : without(*trigger, *changed, arch_, admits);
      continue;
    }
    Outcome outcome = runner_.run(changed->spec, scrutiny);
    if (!outcome.has_run() || outcome.is_cut_short()) break;
    return Run{*std::move(changed), std::move(outcome)};
  }
  return std::nullopt;
}

// An edit starts from the case's blueprint, which is not always the very same case. It must fail as that does, or
// a cure would prove nothing.
bool Triage::can_be_edited(const Run& run, const Scrutiny& scrutiny, bool from_recipes) {
  const auto rebuilt = resolve_if_valid(build_case(blueprint_of(run.problem)));
  if (!rebuilt || (from_recipes && rebuilt->spec == run.problem.spec)) return rebuilt.has_value();
  const std::vector<Finding> again = runner_.run(rebuilt->spec, scrutiny).findings;
  return std::ranges::all_of(run.outcome.findings, [&](const Finding& finding) {
    return is_among(finding, again) || is_obscured(finding, again) || finding.is_at_instruction();
  });
}

Explanation Triage::explain(const Run& first, const Scrutiny& scrutiny, bool from_recipes) {
  Explanation explanation;
  std::vector<Finding> settled;
  std::vector<size_t> removed;
  std::set<size_t> tried;
  Run run = first;
  // Each round takes one more trigger out, and goes on with the changed case if something still shows in it.
  while (true) {
    std::set<size_t> suspects = triggered_by(run.problem, run.outcome.kernels);
    std::erase_if(suspects, [&](size_t cause) { return tried.contains(cause); });
    std::optional<size_t> next;
    std::vector<Finding> open;
    Unexplained fresh;
    for (const Finding& finding : run.outcome.findings) {
      if (is_among(finding, settled)) continue;
      const auto suspect = std::ranges::find_if(suspects, [&](size_t cause) {
        return !goes_by_marks(entries_[cause].cause, finding) && fits(cause, finding, run.outcome);
      });
      if (suspect != suspects.end()) {
        next = std::min(next.value_or(*suspect), *suspect);
        open.push_back(finding);
      } else if (const auto id = known_as(finding, &run.problem, run.outcome)) {
        // What only a changed case shows is not a finding of this one.
        if (is_among(finding, first.outcome.findings)) explanation.known.emplace_back(*id, finding);
      } else {
        fresh.findings.push_back(finding);
      }
    }
    for (const Finding& finding : run.outcome.findings) {
      if (!is_among(finding, open) && !is_among(finding, settled)) settled.push_back(finding);
    }
    if (!fresh.findings.empty()) {
      fresh.run = run;
      for (const size_t cause : removed) fresh.removed.push_back(entries_[cause].cause.id);
      explanation.unexplained.push_back(std::move(fresh));
    }
    if (!next) return explanation;

    if (tried.empty() && !can_be_edited(run, scrutiny, from_recipes)) tried = suspects;
    if (!tried.insert(*next).second) continue;
    removed.push_back(*next);
    std::optional<Run> changed = cure(run, removed, scrutiny);
    if (!changed) {
      removed.pop_back();
      continue;
    }
    for (const Finding& finding : open) {
      if (!is_among(finding, changed->outcome.findings))
        explanation.known.emplace_back(entries_[*next].cause.id, finding);
    }
    run = *std::move(changed);
  }
}

}  // namespace attest
