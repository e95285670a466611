#include "attest/fuzz/routing/gate/sides.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "attest/fuzz/routing/gate/moved_findings.hpp"
#include "attest/fuzz/triage/edges.hpp"
#include "attest/fuzz/triage/removal.hpp"
#include "attest/reference/support/error.hpp"

namespace attest::routing {
namespace {

bool is_at_fault(const Answer& answer) { return answer.kind == Answer::Kind::Failed && answer.cause != kNotAsked; }

bool is_checked(const Outcome& outcome) { return outcome.has_run() && !outcome.is_cut_short(); }

bool has_failure(const std::vector<Finding>& findings) {
  return std::ranges::count(findings, Verdict::Fail, &Finding::verdict) > 0;
}

bool is_about_data(const Finding& finding) { return !finding.is_at_instruction(); }

SideResult showing(const Finding& finding) {
  const char* hazard = finding.verdict == Verdict::Hazard ? "hazard " : "";
  return {Standing::Wrong, fmt::format("{}{}: {}", hazard, name_of(finding.kind), finding.summary), finding.detail,
          finding.source};
}

SideResult result_of(const Sides::Side& side, const Answer& answer, const Outcome& outcome) {
  if (!answer.routed()) {
    return {is_at_fault(answer) ? Standing::Wrong : Standing::NotServed,
            fmt::format("{} ({})", answer.summary(), answer.detail)};
  }
  if (!side.runner) return {Standing::NotRun, side.obstacle};
  if (outcome.verdict == Verdict::Fail) return showing(outcome.findings.front());
  if (!is_judged(outcome.verdict)) return {Standing::NotRun, "not judged: " + outcome.reason};
  return {Standing::Right, outcome.checked.sampled ? "right on a sample of rows" : "right"};
}

// A side with only a timing finding or a leak gives callers the right answer.
void forgive_the_harmless(SideResult& result, const Outcome& outcome) {
  if (result.standing != Standing::Wrong || std::ranges::any_of(outcome.findings, is_harmful)) return;
  result = {Standing::Right, fmt::format("right, apart from {}", name_of(outcome.findings.front().kind))};
}

}  // namespace

Sides::Sides(const EngineSource& base, const EngineSource& head, std::string arch, std::string device, int threads,
             std::vector<Cause> known, const DeviceSettings& device_settings)
    : arch_(std::move(arch)), device_(std::move(device)), device_settings_(device_settings) {
  for (const auto& [side, source] : {std::pair{&base_, &base}, {&head_, &head}}) {
    try {
      side->engine = (*source)(arch_);
      side->runner = std::make_unique<Runner>(side->engine, open_device(device_, arch_, device_settings_), threads);
    } catch (const InputError& error) {
      side->obstacle = fmt::format("not run: {}", error.what());
    } catch (const Unsupported& error) {
      side->obstacle = fmt::format("not run: {}", error.what());
    }
  }
  if (head_.runner) triage_.emplace(std::move(known), *head_.runner, arch_);
}

Sides Sides::fork() const {
  const auto source = [](const Side& side) { return [&side](const std::string&) { return side.engine; }; };
  return {source(base_), source(head_), arch_, device_, 1, triage_->causes(), device_settings_};
}

bool Sides::runs_in_parallel() const { return device_ == "cpu"; }

Witness Sides::without_a_run() const {
  const auto excuse = [](const Side& side) {
    return SideResult{Standing::NotRun, side.runner ? "no case was judged" : side.obstacle};
  };
  return {Ruling::Unverified, excuse(base_), excuse(head_)};
}

Outcome Sides::run(Side& side, const Problem& problem, const Answer& answer, Scrutiny scrutiny) {
  if (!answer.routed() || !side.runner) return {.verdict = Verdict::Declined};
  ++runs_;
  scrutiny.digest = true;
  return side.runner->run(problem.spec, scrutiny);
}

std::vector<Finding> Sides::not_known(const Problem& problem, const Outcome& head, const Scrutiny& scrutiny) {
  if (head.findings.empty()) return {};
  const Explanation explanation = triage_->explain({problem, head}, scrutiny);
  const auto is_of_changed_case = [](const Unexplained& each) { return !each.removed.empty(); };
  if (std::ranges::any_of(explanation.unexplained, is_of_changed_case)) return head.findings;
  return explanation.unexplained.empty() ? std::vector<Finding>() : explanation.unexplained.front().findings;
}

// Where base uses a wrong address, an output is right or wrong as the bytes there happen to fall.
bool Sides::goes_astray(Problem problem, const Outcome& base, const Scrutiny& scrutiny) {
  if (std::ranges::none_of(base.findings, is_about_data)) return false;
  const Admission admits = keeping_kernels(*base_.engine, base.kernels);
  bool is_changed = false;
  for (const Edge& edge : edges_of(problem, 0)) {
    const Condition condition{edge.steps.front()};
    if (edge.kind != Edge::Kind::Address || !holds(condition, problem, arch_)) continue;
    if (auto changed = without(condition, problem, arch_, admits)) {
      problem = *std::move(changed);
      is_changed = true;
    }
  }
  if (!is_changed) return false;
  ++runs_;
  return std::ranges::any_of(compare_findings(base.findings, base_.runner->run(problem.spec, scrutiny).findings).gone,
                             is_about_data);
}

// One fault can cover another: an overrun fills rows that are never written, an early return skips a missing wait.
// These are the added findings that base has too, on the case less one edge, once what head mends is out of the way.
std::vector<Finding> Sides::uncovered(const Problem& problem, const Outcome& base, const FindingChanges& changes,
                                      const Scrutiny& scrutiny) {
  std::vector<Finding> found;
  if (std::ranges::none_of(changes.gone, is_harmful)) return found;
  const Admission admits = keeping_kernels(*base_.engine, base.kernels);
  for (const Edge& edge : edges_of(problem, 0)) {
    if (found.size() == changes.added.size()) break;
    const auto nearby = without({edge.steps.front()}, problem, arch_, admits);
    if (!nearby || gains_edge(*nearby, problem)) continue;
    const Answers answers = ask_both(*nearby);
    const Outcome was = run_base(*nearby, answers.base, scrutiny);
    const auto is_in_the_way = [&](const Finding& each) { return is_harmful(each) && is_among(each, was.findings); };
    if (was.findings.empty() || std::ranges::any_of(changes.gone, is_in_the_way)) continue;
    const Outcome is = run_head(*nearby, answers.head, scrutiny);
    const std::vector<Finding> old = as_in_head(was, is);
    for (const Finding& finding : changes.added) {
      if (is_among(finding, old) && is_among(finding, is.findings) && !is_among(finding, found))
        found.push_back(finding);
    }
  }
  return found;
}

Witness Sides::weigh(const Problem& problem, const Answers& answers, const Outcome& base, const Outcome& head,
                     const Scrutiny& scrutiny) {
  Witness witness{.base = result_of(base_, answers.base, base),
                  .head = result_of(head_, answers.head, head),
                  .spec = problem.spec,
                  .sampled = base.checked.sampled || head.checked.sampled};
  const auto ruled = [&](Ruling ruling) {
    witness.ruling = ruling;
    return witness;
  };
  const Change change = answers.change();
  if (change == Change::EngineFailed) {
    if (answers.head.kind == Answer::Kind::Unsupported) return ruled(Ruling::Unjudged);
    // An engine that failed before this change is no more broken by it, and no more judged.
    return ruled(is_at_fault(answers.head) && answers.base.kind != Answer::Kind::Failed ? Ruling::Regression
                                                                                        : Ruling::Unverified);
  }
  if (change == Change::Lost) {
    forgive_the_harmless(witness.base, base);
    return ruled(witness.base.standing == Standing::Wrong ? Ruling::Fix : Ruling::Regression);
  }
  if (!answers.head.routed()) return ruled(Ruling::Harmless);

  const bool has_base = is_checked(base);
  FindingChanges changes = compare_findings(has_base ? as_in_head(base, head) : std::vector<Finding>(), head.findings);
  // A known cause excuses what comes with a kernel that base did not use here. It never excuses a result that base
  // got right.
  if (!changes.added.empty() && (!has_base || change == Change::Rerouted)) {
    const std::vector<Finding> unknown = not_known(problem, head, scrutiny);
    std::erase_if(changes.added, [&](const Finding& finding) {
      const bool is_excused = !is_among(finding, unknown) && (!has_base || finding.is_at_instruction());
      if (is_excused) changes.kept.push_back(finding);
      return is_excused;
    });
  }
  if (has_base && std::ranges::any_of(changes.added, is_about_data) && goes_astray(problem, base, scrutiny)) {
    std::ranges::copy_if(changes.added, std::back_inserter(witness.astray), is_about_data);
    witness.head = showing(witness.astray.front());
    std::erase_if(changes.added, is_about_data);
    changes.obscured = true;
  }
  for (const Finding& old : uncovered(problem, base, changes, scrutiny)) {
    std::erase_if(changes.added, [&](const Finding& finding) { return same_fault(finding, old); });
    changes.kept.push_back(old);
    // An output's name says too little to be sure that this is the same fault, so other cases must decide.
    changes.obscured = changes.obscured || is_about_data(old);
  }
  witness.outputs_differ = has_base && base.digest != head.digest;
  witness.mends_output = std::ranges::any_of(changes.gone, is_about_data);
  witness.obscured = changes.obscured;
  witness.added = std::move(changes.added);
  if (!witness.added.empty()) {
    witness.head = showing(witness.added.front());
    forgive_the_harmless(witness.base, base);
    return ruled(Ruling::Regression);
  }
  if (!is_checked(head) || (answers.base.routed() && !has_base)) return ruled(Ruling::Unverified);
  // Where the bound accepts anything, or base is wrong too, only equal bits show that head is no worse.
  const bool is_blind = witness.obscured || !head.checked.vacuous.empty();
  const bool is_identical = has_base && !witness.outputs_differ && !head.digest.empty();
  if (is_blind && !is_identical) return ruled(Ruling::Unverified);
  if (!changes.gone.empty()) {
    witness.base = showing(changes.gone.front());
    forgive_the_harmless(witness.head, head);
    return ruled(Ruling::Fix);
  }
  return ruled(has_failure(changes.kept) ? Ruling::StillWrong : Ruling::Verified);
}

Witness Sides::compare(const Problem& problem, const Answers& answers, const Scrutiny& scrutiny) {
  const Outcome base = run_base(problem, answers.base, scrutiny);
  return weigh(problem, answers, base, run_head(problem, answers.head, scrutiny), scrutiny);
}

}  // namespace attest::routing
