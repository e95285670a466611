#include "attest/fuzz/triage/known.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>
#include <nlohmann/json.hpp>

#include "attest/reference/cases/case_json.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/files.hpp"
#include "attest/reference/support/pattern.hpp"

namespace attest {
namespace {

constexpr std::string_view kFormat = "attest-known";
constexpr int kVersion = 2;

// Version 1 listed what a fault needs by these names, and by those of features.
Term term_for_need(const JsonField& need) {
  static const std::map<std::string, std::pair<const char*, const char*>> kTerms{
      {"no-queries", {"queries", "0"}},
      {"no-keys", {"keys", "0"}},
      {"empty-rows", {"empty_rows", "yes"}},
      {"long-rows", {"keys", ">2048"}},
      {"far-rows", {"any.bytes", ">=8MiB"}},
      {"far-heads", {"any.head_offset", ">=8MiB"}},
      {"far-batches", {"any.batch_offset", ">=8MiB"}},
      {"short-row-stride", {"any.short_rows", "yes"}},
      {"past-16MiB", {"any.bytes", ">16MiB"}},
      {"past-2GiB", {"any.bytes", ">2GiB"}},
      {"past-4GiB", {"any.bytes", ">4GiB"}},
      {"strided-columns", {"any.column_stride", ">1"}},
      {"exact-alignment", {"exact_alignment", "yes"}},
      {"scale-zero", {"scale", "0"}},
      {"scale-negative", {"scale", "<0"}},
      {"scale-unset", {"scale", "unset"}},
      {"shaped-scores", {"shaped_scores", "yes"}},
      {"tiny-values", {"tiny_values", "yes"}},
  };
  const auto found = kTerms.find(need.string());
  if (found != kTerms.end()) return {found->second.first, {found->second.second}};
  if (find_facet(need.string()) == nullptr) need.fail("not a feature or an edge");
  return {need.string(), {"yes"}};
}

// People read this file, so each key has one line, and the example's case, which they need not read, comes last.
std::string entry_text(const Cause& cause) {
  const Json json = cause_to_json(cause);
  std::vector<std::string> lines;
  for (const auto& [key, value] : json.items())
    lines.push_back(fmt::format("      \"{}\": {}", key, compact_json(value)));
  return fmt::format("    {{\n{}\n    }}", fmt::join(lines, ",\n"));
}

}  // namespace

Cause read_older_finding(const JsonField& field, std::optional<Case> example) {
  const Finding finding = read_finding(field);
  Cause cause{.id = read_id(field.at("id")),
              .verdict = finding.verdict,
              .symptoms = {symptom_of({.kind = finding.kind})},
              .kernels = fmt::format("^{}$", Pattern::escaped(finding.kernel))};
  if (example) cause.example = {finding.kernel, finding.summary, *std::move(example)};
  if (const auto note = field.find("note")) cause.note = note->string();
  Condition trigger;
  for (const JsonField& need : field.at("needs").items()) {
    // The list is sorted, which puts the narrower of two on one facet last.
    Term term = term_for_need(need);
    std::erase_if(trigger, [&](const Term& other) { return other.key() == term.key(); });
    trigger.push_back(std::move(term));
  }
  // A timing finding is known by its instructions, which its example will give.
  if (!trigger.empty() && nature_of(finding.kind) != Nature::Timing) cause.triggers = {std::move(trigger)};
  return cause;
}

std::vector<Cause> load_known(const std::filesystem::path& path) {
  const JsonField document = JsonField::load(path);
  const bool is_older = document.format_version(kFormat, kVersion) == 1;
  if (!is_older) document.allow_only({"format", "version", "causes"});
  std::vector<Cause> causes;
  std::set<std::string> ids;
  for (const JsonField& entry : document.at(is_older ? "findings" : "causes").items()) {
    Cause cause = is_older ? read_older_finding(entry, read_case(entry.at("case"))) : read_cause(entry);
    // Version 1 could give two findings one id.
    while (is_older && ids.contains(cause.id)) cause.id += "-again";
    if (!ids.insert(cause.id).second)
      entry.at("id").fail(fmt::format("\"{}\" is also the id of an earlier cause", cause.id));
    causes.push_back(std::move(cause));
  }
  return causes;
}

void save_known(const std::filesystem::path& path, const std::vector<Cause>& causes) {
  std::vector<std::string> entries;
  entries.reserve(causes.size());
  for (const Cause& cause : causes) entries.push_back(entry_text(cause));
  write_file(path, fmt::format("{{\n  \"format\": \"{}\",\n  \"version\": {},\n  \"causes\": [\n{}\n  ]\n}}\n", kFormat,
                               kVersion, fmt::join(entries, ",\n")));
}

}  // namespace attest
