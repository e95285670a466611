#include "attest/fuzz/triage/inference.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "attest/fuzz/shrinker/cuts.hpp"
#include "attest/fuzz/triage/descent.hpp"
#include "attest/fuzz/triage/edges.hpp"
#include "attest/fuzz/triage/kernel_patterns.hpp"
#include "attest/fuzz/triage/removal.hpp"
#include "attest/reference/cases/blueprint_of.hpp"

namespace attest {
namespace {

// With fewer cases, what their kernels' names share is chance.
constexpr int64_t kCasesToNarrowKernels = 12;
constexpr int kMostCausesInCase = 5;

bool has_no_trigger(const Finding& finding) {
  return finding.is_at_instruction() || nature_of(finding.kind) == Nature::Routing;
}

// One cause can show in many ways, of which the worst is followed.
int rank_of(const Finding& finding) {
  if (has_no_trigger(finding)) return 0;
  return is_harmful(finding) ? 3 : finding.verdict == Verdict::Fail ? 2 : 1;
}

bool is_access(const Finding& finding) { return nature_of(finding.kind) == Nature::Access; }

// A wrong address can land on data, on poison or outside its buffer, as the sizes happen to fall.
void add_symptoms_of_wrong_address(std::set<std::string>& symptoms) {
  using enum FaultKind;
  for (const FaultKind kind :
       {WrongValue, Unwritten, StrayWrite, PaddingLeak, OutOfBounds, Uninitialised, Nondeterministic, Race}) {
    std::erase_if(symptoms, [&](const std::string& symptom) { return symptom.starts_with(name_of(kind)); });
    symptoms.emplace(name_of(kind));
  }
}

// `findings` are taken to have one cause, and the first leads.
Sighting sighting_of(const std::vector<Finding>& findings, const Case& spec, const Edge* edge = nullptr,
                     Condition terms = {}) {
  const Finding& lead = findings.front();
  Sighting sighting{{.terms = std::move(terms)}, lead, spec};
  Traits& traits = sighting.traits;
  for (const Finding& finding : findings) {
    traits.symptoms.insert(symptom_of(finding));
    traits.kernels.insert(finding.kernel);
    if (edge != nullptr) continue;
    if (!finding.hash.empty()) traits.hashes.insert(finding.hash);
    if (finding.is_at_instruction()) traits.marks.insert(finding.landmark.mark);
  }
  if (lead.kind == FaultKind::Race) traits.symptoms.emplace(name_of(FaultKind::Nondeterministic));
  std::string what = symptom_of({.kind = lead.kind});
  if (edge != nullptr) {
    traits.edge = edge->steps.front().key();
    const bool goes_astray = nature_of(lead.kind) != Nature::Stop &&
                             (edge->kind == Edge::Kind::Address || std::ranges::any_of(findings, is_access));
    if (goes_astray) add_symptoms_of_wrong_address(traits.symptoms);
    // The cases of one cause differ in whether it shows as a wrong value, a stray access or both.
    what = fmt::format("{} {}", nature_of(lead.kind) == Nature::Stop ? what : "wrong", describe({edge->steps.front()}));
    // The edge leads its trigger, where it is the first term to be removed.
    std::erase_if(traits.terms, [&](const Term& term) { return term.key() == traits.edge; });
    traits.terms.insert(traits.terms.begin(), edge->steps.begin(), edge->steps.end());
  } else if (lead.kind != FaultKind::WaitState) {  // those of a kernel come together, and any of them may lead
    what = symptom_of(lead) + lead.landmark.outline;
  }
  traits.signature = fmt::format("{} {} in {}", name_of(lead.verdict), what, family_of(lead.kernel));
  return sighting;
}

// Scores with a few strong keys and values that do not cancel, on which most errors stand far outside the bound.
std::optional<Problem> with_telling_inputs(const Problem& problem) {
  Blueprint blueprint = blueprint_of(problem);
  const double scale = problem.scale != 0 ? std::abs(problem.scale) : 1;
  const double deviation =
      std::exp2(std::round(std::log2(2 / (scale * std::sqrt(static_cast<double>(problem.qk_dim)))) / 2));
  blueprint.recipes[Port::Q] = blueprint.recipes[Port::K] = Recipe::bell(deviation);
  blueprint.recipes[Port::V] = Recipe::uniform(-0.5, 2);
  return resolve_if_valid(build_case(blueprint));
}

// Finds a failing case's causes one after another, the worst first, going on with what still fails without each.
class Tracer {
 public:
  Tracer(const Unexplained& failure, const Triage& triage, Runner& runner, const Scrutiny& scrutiny, int64_t key_tile)
      : run_(failure.run), triage_(triage), runner_(runner), scrutiny_(scrutiny), key_tile_(key_tile) {
    const bool has_race = std::ranges::count(failure.findings, FaultKind::Race, &Finding::kind) > 0;
    for (const Finding& finding : run_.outcome.findings) {
      const bool is_of_race =
          has_race && finding.kind == FaultKind::Nondeterministic && finding.verdict == Verdict::Hazard;
      (is_among(finding, failure.findings) && rank_of(finding) > 0 && !is_of_race ? open_ : settled_)
          .push_back(finding);
    }
    scrutiny_.sanitize = scrutiny.sanitize && !shows_in({.schedules = scrutiny.schedules, .explain = false});
    if (std::ranges::count(open_, FaultKind::Nondeterministic, &Finding::kind) == 0) scrutiny_.schedules.clear();
  }

  bool is_done() const { return open_.empty(); }

  Sighting next() {
    const Finding lead = std::ranges::max(open_, {}, rank_of);
    Descent descent(start_for(lead), admission(), runner_, scrutiny_, key_tile_);
    // A fault can turn from one symptom into another as the case changes, so a cure leaves none as bad. If nothing
    // does that, there is also a fault without a trigger, and the lead alone is followed.
    size_t step = descent.last_showing(
        [&](const Outcome& outcome) { return !as_bad_as(lead, outcome).empty() || is_blind(lead, outcome); });
    if (descent.edge(step) == nullptr && !is_among(lead, descent.outcome(step).findings)) {
      step = descent.last_showing(
          [&](const Outcome& outcome) { return is_among(lead, outcome.findings) || is_blind(lead, outcome); });
    }
    const Edge* edge = descent.edge(step);
    while (step > 0 && as_bad_as(lead, descent.outcome(step)).empty()) --step;
    std::vector<Finding> findings = as_bad_as(lead, descent.outcome(step));
    if (findings.empty()) findings = {lead};
    const Problem& example = descent.problem(step);

    const auto changed = edge != nullptr && holds({edge->steps.front()}, example, "") ? remove(*edge) : std::nullopt;
    if (!changed) {
      // Whatever else is as bad lies on the same build, which is all that the cause is known by.
      for (const Finding& finding : open_) {
        if (rank_of(finding) == rank_of(lead) && !is_among(finding, findings)) findings.push_back(finding);
      }
      settled_.insert(settled_.end(), findings.begin(), findings.end());
      open_ = unsettled(run_.outcome);
      return sighting_of(findings, example.spec);
    }
    // The trigger must also hold for the case as it was drawn.
    const auto is_lacking = [&](const Term& term) { return term.matches(run_.problem, "") == 0; };
    Edge shared = *edge;
    shared.steps.erase(std::remove_if(shared.steps.begin() + 1, shared.steps.end(), is_lacking), shared.steps.end());
    Condition terms = descent.optional_terms(step);
    std::erase_if(terms, is_lacking);
    for (const Finding& finding : open_) {
      if (!is_among(finding, changed->outcome.findings)) findings.push_back(finding);
    }
    const bool is_comparable = admission()(changed->problem);
    run_ = *changed;
    const std::vector<Finding> before = std::exchange(open_, unsettled(run_.outcome));
    if (!is_comparable) std::erase_if(open_, [&](const Finding& finding) { return !is_among(finding, before); });
    return sighting_of(findings, example.spec, &shared, std::move(terms));
  }

  Sighting give_up() { return sighting_of(std::exchange(open_, {}), run_.problem.spec); }

 private:
  // An edit that brought on a known trigger could show that fault in place of this one.
  Admission admission() const {
    return [same_kernels = keeping_kernels(runner_.engine(), run_.outcome.kernels),
            no_new_trigger = triage_.keeping_out_triggers(run_.problem, run_.outcome.kernels)](const Problem& changed) {
      return no_new_trigger(changed) && same_kernels(changed);
    };
  }

  bool shows_in(const Scrutiny& scrutiny) {
    if (open_.empty()) return true;
    const Outcome outcome = runner_.run(run_.problem.spec, scrutiny);
    return std::ranges::all_of(open_, [&](const Finding& finding) { return is_among(finding, outcome.findings); });
  }

  std::vector<Finding> unsettled(const Outcome& outcome) const {
    std::vector<Finding> findings = outcome.findings;
    std::erase_if(findings,
                  [&](const Finding& finding) { return rank_of(finding) == 0 || is_among(finding, settled_); });
    return findings;
  }

  std::vector<Finding> as_bad_as(const Finding& lead, const Outcome& outcome) const {
    std::vector<Finding> findings = unsettled(outcome);
    std::erase_if(findings, [&](const Finding& finding) { return rank_of(finding) != rank_of(lead); });
    return findings;
  }

  // A step that could not have shown the fault cures nothing. No bound hides NaN.
  bool is_blind(const Finding& lead, const Outcome& outcome) const {
    const auto is_its_output = [&](Port port) { return name_of(port) == lead.site; };
    return !outcome.has_run() ||
           (std::isfinite(run_.outcome.worst_ratio) && std::ranges::any_of(outcome.checked.vacuous, is_its_output));
  }

  // Shorter if it can be, since several runs follow, and with telling inputs: an error that is barely outside its
  // bound would seem to be cured by any change.
  Run start_for(const Finding& lead) {
    Run start = run_;
    const auto adopt = [&](std::optional<Problem> other) {
      if (!other || other->spec == start.problem.spec || gains_edge(*other, start.problem)) return false;
      if (!admission()(*other)) return false;
      Outcome outcome = runner_.run(other->spec, scrutiny_);
      if (!is_among(lead, outcome.findings)) return false;
      start = {*std::move(other), std::move(outcome)};
      return true;
    };
    if (lead.kind == FaultKind::WrongValue && std::isfinite(run_.outcome.worst_ratio))
      adopt(with_telling_inputs(start.problem));
    for (const auto& [queries, keys] :
         {std::pair<int64_t, int64_t>{24, 40}, {24, key_tile_ + 40}, {key_tile_, key_tile_}}) {
      Blueprint shorter = blueprint_of(start.problem);
      shorter.max_queries = std::min(shorter.max_queries, queries);
      shorter.max_keys = std::min(shorter.max_keys, keys);
      if (adopt(resolve_if_valid(build_case(shorter)))) break;
    }
    return start;
  }

  // As a known cause would be tried.
  std::optional<Run> remove(const Edge& edge) {
    const Condition trigger{edge.steps.front()};
    if (!holds(trigger, run_.problem, "")) return std::nullopt;
    auto changed = without(trigger, run_.problem, "", keeping_kernels(runner_.engine(), run_.outcome.kernels));
    if (!changed) return std::nullopt;
    Outcome outcome = runner_.run(changed->spec, scrutiny_);
    return Run{*std::move(changed), std::move(outcome)};
  }

  Run run_;
  const Triage& triage_;
  Runner& runner_;
  Scrutiny scrutiny_;
  int64_t key_tile_;
  std::vector<Finding> open_;
  std::vector<Finding> settled_;  // known, or put down to a cause without a trigger
};

}  // namespace

void Traits::add(const Traits& other) {
  std::erase_if(terms, [&](const Term& term) { return std::ranges::count(other.terms, term) == 0; });
  symptoms.insert(other.symptoms.begin(), other.symptoms.end());
  kernels.insert(other.kernels.begin(), other.kernels.end());
  hashes.insert(other.hashes.begin(), other.hashes.end());
  marks.insert(other.marks.begin(), other.marks.end());
}

std::vector<Sighting> group_untraced(const std::vector<Finding>& findings, const Case& spec) {
  std::map<std::tuple<Verdict, FaultKind, std::string>, std::vector<Finding>> groups;
  for (const Finding& finding : findings) groups[{finding.verdict, finding.kind, finding.kernel}].push_back(finding);
  std::vector<Sighting> sightings;
  sightings.reserve(groups.size());
  for (const auto& [key, group] : groups) sightings.push_back(sighting_of(group, spec));
  return sightings;
}

std::vector<Sighting> trace(const Unexplained& failure, const Triage& triage, Runner& runner, const Scrutiny& scrutiny,
                            int64_t key_tile) {
  std::vector<Finding> untraced;
  std::ranges::copy_if(failure.findings, std::back_inserter(untraced), has_no_trigger);
  std::vector<Sighting> sightings = group_untraced(untraced, failure.run.problem.spec);
  Tracer tracer(failure, triage, runner, scrutiny, key_tile);
  for (int causes = 0; !tracer.is_done(); ++causes)
    sightings.push_back(causes < kMostCausesInCase ? tracer.next() : tracer.give_up());
  return sightings;
}

Cause cause_of(const std::string& id, const Traits& traits, int64_t cases, const Finding& finding,
               const Case& example) {
  Cause cause{.id = id,
              .verdict = finding.verdict,
              .symptoms = traits.symptoms,
              .kernels = pattern_for(traits.kernels, cases >= kCasesToNarrowKernels),
              .hashes = traits.hashes,
              .marks = traits.marks,
              .example = Example{finding.kernel, finding.summary, example}};
  std::erase_if(cause.symptoms, [&](const std::string& symptom) {
    const size_t colon = symptom.find(':');
    return colon != std::string::npos && traits.symptoms.contains(symptom.substr(0, colon));
  });
  const auto problem = resolve_if_valid(example);
  Condition trigger;
  for (const Term& term : traits.terms) {
    if (!problem || term.matches(*problem, "") == 0) continue;
    // Of the steps on one facet, the narrowest comes last.
    if (!trigger.empty() && trigger.back().key() == term.key()) trigger.pop_back();
    if (std::ranges::count(trigger, term.key(), &Term::key) == 0) trigger.push_back(term);
  }
  if (!trigger.empty()) cause.triggers = {std::move(trigger)};
  return cause;
}

Traits read_traits(const JsonField& field) {
  const auto set_of = [&](std::string_view key) {
    const std::vector<std::string> items = field.at(key).strings();
    return std::set(items.begin(), items.end());
  };
  Traits traits{field.at("signature").string(), field.at("edge").string(),    {}, set_of("symptoms"), set_of("kernels"),
                read_words(field.at("hashes")), read_words(field.at("marks"))};
  for (const JsonField& term : field.at("terms").items()) {
    for (Term& read : read_condition(term)) traits.terms.push_back(std::move(read));
  }
  return traits;
}

Json traits_to_json(const Traits& traits) {
  Json json = {
      {"signature", traits.signature},       {"edge", traits.edge},       {"terms", Json::array()},
      {"symptoms", traits.symptoms},         {"kernels", traits.kernels}, {"hashes", words_to_text(traits.hashes)},
      {"marks", words_to_text(traits.marks)}};
  for (const Term& term : traits.terms) json["terms"].push_back(condition_to_json({term}));
  return json;
}

}  // namespace attest
