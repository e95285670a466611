#include "attest/fuzz/triage/cause.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>
#include <nlohmann/json.hpp>
#include <sstream>

#include "attest/reference/cases/case_json.hpp"
#include "attest/reference/support/pattern.hpp"

namespace attest {
namespace {

constexpr size_t kMaxIdLetters = 100;

std::vector<JsonField> one_or_more(const JsonField& field) {
  return field.is_array() ? field.items() : std::vector{field};
}

std::string read_symptom(const JsonField& field) {
  const std::string symptom = field.string();
  const size_t colon = std::min(symptom.find(':'), symptom.size());
  const auto kind = fault_kind_named(symptom.substr(0, colon));
  if (!kind) field.fail(fmt::format("\"{}\" is not a kind of finding", symptom.substr(0, colon)));
  return symptom_of({.kind = *kind}) + symptom.substr(colon);
}

Condition read_trigger(const JsonField& field) {
  Condition condition = read_condition(field);
  if (condition.empty()) field.fail("the condition is empty; leave the trigger out if the cause has none");
  for (const Term& term : condition) {
    if (!term.complaint().empty()) field.at(term.key()).fail(term.complaint());
  }
  return condition;
}

Example read_example(const JsonField& field) {
  field.allow_only({"kernel", "summary", "case"});
  const auto summary = field.find("summary");
  return {field.at("kernel").string(), summary ? summary->string() : "", read_case(field.at("case"))};
}

}  // namespace

bool Cause::has_symptom(const Finding& finding) const {
  if (finding.verdict == Verdict::Fail && verdict != Verdict::Fail) return false;
  return symptoms.contains(symptom_of(finding)) || symptoms.contains(symptom_of({.kind = finding.kind}));
}

bool Cause::is_leak() const {
  return std::ranges::all_of(symptoms,
                             [](const std::string& each) { return each.starts_with(name_of(FaultKind::PaddingLeak)); });
}

bool Cause::can_explain() const {
  return !triggers.empty() || !hashes.empty() || !marks.empty() || example || is_leak();
}

const Condition* Cause::trigger_in(const Problem& problem, const std::string& arch) const {
  const auto found = std::ranges::find_if(triggers, [&](const Condition& each) { return holds(each, problem, arch); });
  return found != triggers.end() ? &*found : nullptr;
}

std::string describe_triggers(const Cause& cause) {
  std::string text;
  for (const Condition& trigger : cause.triggers) text += (text.empty() ? "" : "; or ") + describe(trigger);
  return text;
}

std::string read_id(const JsonField& field) {
  std::string id = field.string();
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '-' || letter == '_';
  };
  if (id.empty() || id.size() > kMaxIdLetters || !std::ranges::all_of(id, is_plain)) {
    field.fail(fmt::format("an id has only letters, digits, dashes and underscores, and at most {}", kMaxIdLetters));
  }
  return id;
}

std::set<std::string> read_words(const JsonField& field) {
  std::set<std::string> words;
  for (const JsonField& each : one_or_more(field)) {
    std::istringstream text(each.string());
    words.insert(std::istream_iterator<std::string>(text), {});
  }
  return words;
}

std::string words_to_text(const std::set<std::string>& words) { return fmt::format("{}", fmt::join(words, " ")); }

Cause read_cause(const JsonField& field) {
  field.allow_only({"id", "note", "fixed", "verdict", "symptoms", "kernels", "trigger", "hashes", "marks", "example"});
  Cause cause{.id = read_id(field.at("id")), .kernels = field.at("kernels").string()};
  const Pattern compiled(cause.kernels, field.at("kernels").where());
  if (const auto note = field.find("note")) cause.note = note->string();
  if (const auto fixed = field.find("fixed")) cause.fixed = fixed->boolean();
  if (const auto verdict = field.find("verdict")) {
    cause.verdict = read_verdict(*verdict);
    if (cause.verdict != Verdict::Fail && cause.verdict != Verdict::Hazard) verdict->fail("expected fail or hazard");
  }
  for (const JsonField& symptom : one_or_more(field.at("symptoms"))) cause.symptoms.insert(read_symptom(symptom));
  if (cause.symptoms.empty()) field.at("symptoms").fail("the list is empty");
  if (const auto triggers = field.find("trigger")) {
    for (const JsonField& trigger : one_or_more(*triggers)) cause.triggers.push_back(read_trigger(trigger));
  }
  if (const auto hashes = field.find("hashes")) cause.hashes = read_words(*hashes);
  if (const auto marks = field.find("marks")) cause.marks = read_words(*marks);
  if (const auto example = field.find("example")) cause.example = read_example(*example);
  if (!cause.fixed && !cause.can_explain()) {
    field.fail("it would explain nothing; give a trigger, hashes, marks or an example");
  }
  return cause;
}

Json cause_to_json(const Cause& cause) {
  Json json = {{"id", cause.id},
               {"note", cause.note},
               {"verdict", name_of(cause.verdict)},
               {"symptoms", cause.symptoms},
               {"kernels", cause.kernels}};
  if (cause.fixed) json["fixed"] = true;
  for (const Condition& trigger : cause.triggers) json["trigger"].push_back(condition_to_json(trigger));
  if (cause.triggers.size() == 1) json["trigger"] = condition_to_json(cause.triggers.front());
  if (!cause.hashes.empty()) json["hashes"] = words_to_text(cause.hashes);
  if (!cause.marks.empty()) json["marks"] = words_to_text(cause.marks);
  if (const auto& example = cause.example) {
    json["example"] = {
        {"kernel", example->kernel}, {"summary", example->summary}, {"case", case_to_json(example->spec)}};
  }
  return json;
}

}  // namespace attest
