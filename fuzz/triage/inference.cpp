#include "attest/fuzz/triage/inference.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "attest/fuzz/shrinker/cuts.hpp"
#include "attest/fuzz/triage/edges.hpp"
#include "attest/fuzz/triage/kernel_patterns.hpp"
#include "attest/fuzz/triage/removal.hpp"
#include "attest/reference/cases/blueprint_of.hpp"

namespace attest {
namespace {

// With fewer cases, what their kernels' names share is chance.
constexpr int64_t kCasesToNarrowKernels = 12;

bool has_no_trigger(const Finding& finding) {
  const Nature nature = nature_of(finding.kind);
  return finding.is_at_instruction() || nature == Nature::Leak || nature == Nature::Routing;
}

bool is_access(const Finding& finding) { return nature_of(finding.kind) == Nature::Access; }

// A wrong address can land on data, on poison or outside its buffer, as the sizes happen to fall.
void add_symptoms_of_wrong_address(std::set<std::string>& symptoms) {
  using enum FaultKind;
  for (const FaultKind kind :
       {WrongValue, Unwritten, StrayWrite, PaddingLeak, OutOfBounds, Uninitialised, Nondeterministic}) {
    std::erase_if(symptoms, [&](const std::string& symptom) { return symptom.starts_with(name_of(kind)); });
    symptoms.emplace(name_of(kind));
  }
}

// `findings` are taken to have one cause, and the first leads.
Sighting sighting_of(const std::vector<Finding>& findings, const Case& spec, Condition terms, const Edge* edge) {
  const Finding& lead = findings.front();
  Sighting sighting{{.terms = std::move(terms)}, lead, spec};
  Traits& traits = sighting.traits;
  for (const Finding& finding : findings) {
    traits.symptoms.insert(symptom_of(finding));
    traits.kernels.insert(finding.kernel);
    if (edge != nullptr || finding.kind == FaultKind::PaddingLeak) continue;
    if (!finding.hash.empty()) traits.hashes.insert(finding.hash);
    if (finding.is_at_instruction()) traits.marks.insert(finding.landmark.mark);
  }
  std::string what = symptom_of(lead) + lead.landmark.outline;
  if (edge != nullptr || lead.kind == FaultKind::PaddingLeak) what = symptom_of({.kind = lead.kind});
  if (edge != nullptr) {
    traits.edge = edge->steps.front().key();
    const bool is_address = edge->kind == Edge::Kind::Address || traits.edge == "packed_alike";
    const bool goes_astray =
        nature_of(lead.kind) != Nature::Stop && (is_address || std::ranges::any_of(findings, is_access));
    if (goes_astray) add_symptoms_of_wrong_address(traits.symptoms);
    what = fmt::format("{} {}", goes_astray ? "address" : what, describe({edge->steps.front()}));
    // The edge leads its trigger, where it is the first term to be removed.
    std::erase_if(traits.terms, [&](const Term& term) { return term.key() == traits.edge; });
    traits.terms.insert(traits.terms.begin(), edge->steps.begin(), edge->steps.end());
  }
  traits.signature = fmt::format("{} {} in {}", name_of(lead.verdict), what, family_of(lead.kernel));
  return sighting;
}

Condition unusual_terms(const Problem& problem, int64_t key_tile) {
  std::vector<Edge> edges = edges_of(problem, key_tile);
  std::erase_if(edges, [](const Edge& edge) { return edge.kind == Edge::Kind::Ordinary; });
  return terms_of(edges);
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

// A case, and the same with one more of its edges removed at each step. Steps are run only when asked about.
class Descent {
 public:
  Descent(Run start, Runner& runner, const Scrutiny& scrutiny, int64_t key_tile)
      : runner_(runner), scrutiny_(scrutiny) {
    const Admission admits = keeping_kernels(runner.engine(), start.outcome.kernels);
    steps_.push_back({std::move(start.problem), std::move(start.outcome)});
    std::vector<Term> seen;
    // One removal can bring on another edge, such as rows without keys.
    for (bool is_new = true; is_new;) {
      std::vector<Edge> edges = edges_of(steps_.back().problem, key_tile);
      const auto next = std::ranges::find_if(edges, [&](const Edge& edge) {
        return std::ranges::count(seen, edge.steps.front()) < (edge.kind == Edge::Kind::Ordinary ? 1 : 2);
      });
      if (is_new = next != edges.end(); !is_new) break;
      const Term& term = next->steps.front();
      auto changed = without({term}, steps_.back().problem, "", admits);
      seen.insert(seen.end(), changed ? 1 : 2, term);
      if (!changed) continue;
      steps_.back().edge = *next;
      steps_.push_back({*std::move(changed)});
    }
  }

  // The last step that shows the finding before one that does not. A step that cannot be judged cures nothing.
  size_t last_showing(const Finding& finding) {
    size_t showing = 0;
    size_t cured = steps_.size();
    // Most faults go with one of the first edges.
    for (size_t stride = 1; cured - showing > 1; stride *= 2) {
      const size_t step = std::min(showing + stride, (showing + cured) / 2);
      (shows(step, finding) ? showing : cured) = step;
    }
    return showing;
  }

  const Problem& problem(size_t step) const { return steps_[step].problem; }
  const Edge* edge(size_t step) const { return steps_[step].edge ? &*steps_[step].edge : nullptr; }

  const Outcome& outcome(size_t step) {
    std::optional<Outcome>& outcome = steps_[step].outcome;
    return outcome ? *outcome : outcome.emplace(runner_.run(problem(step).spec, scrutiny_));
  }

 private:
  struct Step {
    Problem problem;
    std::optional<Outcome> outcome;
    std::optional<Edge> edge;  // that the next step lacks
  };

  bool shows(size_t step, const Finding& finding) {
    const Outcome& seen = outcome(step);
    const auto is_its_output = [&](Port port) { return name_of(port) == finding.site; };
    return is_among(finding, seen.findings) || !seen.has_run() ||
           std::ranges::any_of(seen.checked.vacuous, is_its_output);
  }

  Runner& runner_;
  const Scrutiny& scrutiny_;
  std::vector<Step> steps_;
};

}  // namespace

void Traits::add(const Traits& other) {
  std::erase_if(terms, [&](const Term& term) { return std::ranges::count(other.terms, term) == 0; });
  symptoms.insert(other.symptoms.begin(), other.symptoms.end());
  kernels.insert(other.kernels.begin(), other.kernels.end());
  hashes.insert(other.hashes.begin(), other.hashes.end());
  marks.insert(other.marks.begin(), other.marks.end());
}

std::vector<Sighting> group_untraced(const std::vector<Finding>& findings, const Case& spec, const Condition& terms) {
  std::map<std::tuple<Verdict, FaultKind, std::string>, std::vector<Finding>> groups;
  for (const Finding& finding : findings) groups[{finding.verdict, finding.kind, finding.kernel}].push_back(finding);
  std::vector<Sighting> sightings;
  sightings.reserve(groups.size());
  for (const auto& [key, group] : groups) {
    sightings.push_back(
        sighting_of(group, spec, group.front().kind == FaultKind::PaddingLeak ? terms : Condition(), nullptr));
  }
  return sightings;
}

std::vector<Sighting> trace(const Unexplained& failure, Runner& runner, const Scrutiny& scrutiny, int64_t key_tile) {
  std::vector<Finding> open;
  std::vector<Finding> untraced;
  for (const Finding& finding : failure.findings) (has_no_trigger(finding) ? untraced : open).push_back(finding);
  Run start = failure.run;
  std::vector<Sighting> sightings =
      group_untraced(untraced, start.problem.spec, unusual_terms(start.problem, key_tile));
  if (open.empty()) return sightings;

  // An error that is barely outside its bound would seem to be cured by any change.
  if (auto telling = with_telling_inputs(start.problem)) {
    Outcome outcome = runner.run(telling->spec, scrutiny);
    const auto stays = [&](const Finding& finding) { return is_among(finding, outcome.findings); };
    if (std::ranges::all_of(open, stays)) start = {*std::move(telling), std::move(outcome)};
  }

  Descent descent(std::move(start), runner, scrutiny, key_tile);
  std::map<size_t, std::vector<Finding>> by_step;
  for (const Finding& finding : open) by_step[descent.last_showing(finding)].push_back(finding);
  for (auto& [step, findings] : by_step) {
    const Edge* edge = descent.edge(step);
    // The example is the plainest case that is known to show the leading finding.
    size_t shown = step;
    while (!is_among(findings.front(), descent.outcome(shown).findings)) --shown;
    findings.front() = *std::ranges::find_if(
        descent.outcome(shown).findings, [&](const Finding& each) { return is_among(findings.front(), {&each, 1}); });
    const Problem& problem = descent.problem(shown);
    if (edge != nullptr && edge->steps.front().matches(problem, "") == 0) edge = nullptr;
    sightings.push_back(
        sighting_of(findings, problem.spec, edge != nullptr ? unusual_terms(problem, key_tile) : Condition(), edge));
  }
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
