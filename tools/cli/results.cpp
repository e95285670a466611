#include "results.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "attest/fuzz/campaign/campaign_json.hpp"
#include "text.hpp"

namespace attest::cli {
namespace {

bool is_executor(const Target& target) { return target.device == "cpu"; }

}  // namespace

std::string describe(const ShownFinding& shown, const Target& target) {
  const Finding& finding = shown.finding;
  std::string body = finding.summary + '\n' + indented(finding.detail, "");
  if (!shown.shape.empty()) body += fmt::format("case: {}\n", shown.shape);
  body += fmt::format("replay: {}\n", shown.replay);
  if (is_executor(target) && shown.replay.ends_with("--device cpu")) {
    body += "seen on the executor, not on hardware; to replay it on a GPU, end that command with --device hip\n";
  }
  const std::string cases = shown.cases > 1 ? fmt::format(" ({} cases)", shown.cases) : "";
  return printable(fmt::format("{} {} in {}{}\n{}", name_of(finding.verdict), name_of(finding.kind), finding.kernel,
                               cases, indented(body, "  ")));
}

std::string describe(const Counts& counts) {
  std::string text = fmt::format("{} pass, {} fail", counts[Verdict::Pass], counts[Verdict::Fail]);
  for (const Verdict verdict : {Verdict::Hazard, Verdict::Declined, Verdict::Invalid, Verdict::Unjudged}) {
    if (counts[verdict] > 0) text += fmt::format(", {} {}", counts[verdict], name_of(verdict));
  }
  return text;
}

std::string closing_line(const Results& results) {
  const Target& target = results.target;
  return printable(fmt::format("{} in {:.1f} s: {} for {} on {}{}{}\n", describe(results.counts), results.wall_seconds,
                               target.engine, target.arch, target.device, is_executor(target) ? " (the executor)" : "",
                               results.counts.judged() == 0 ? "; nothing was judged" : ""));
}

Json results_to_json(const Results& results) {
  Json json = {{"engine", results.target.engine},
               {"arch", results.target.arch},
               {"device", results.target.device},
               {"counts", counts_to_json(results.counts)},
               {"seconds", {{"wall", results.wall_seconds}}},
               {"findings", Json::array()}};
  json["seconds"].update(seconds_to_json(results.seconds));
  for (const ShownFinding& shown : results.findings) {
    Json& entry = json["findings"].emplace_back(finding_to_json(shown.finding));
    entry["case"] = shown.case_path;
    entry["shape"] = shown.shape;
    entry["cases"] = shown.cases;
    entry["replay"] = shown.replay;
  }
  return json;
}

Exit status_of(const Counts& counts, bool strict) {
  if (counts[Verdict::Fail] > 0 || (strict && counts[Verdict::Hazard] > 0)) return Exit::Finding;
  if (counts[Verdict::Invalid] > 0) return Exit::BadInput;
  return counts[Verdict::Unjudged] > 0 || counts.judged() == 0 ? Exit::Unjudged : Exit::Clean;
}

}  // namespace attest::cli
