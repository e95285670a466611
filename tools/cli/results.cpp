#include "results.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "attest/fuzz/campaign/campaign_json.hpp"
#include "reports/campaign_report.hpp"
#include "text.hpp"

namespace attest::cli {
std::string describe(const ShownFinding& shown, const Target& target) {
  const Finding& finding = shown.finding;
  std::string body = finding.summary + '\n' + indented(finding.detail, "");
  if (!shown.shape.empty()) body += fmt::format("case: {}\n", shown.shape);
  body += fmt::format("replay: {}\n", shown.replay);
  body += indented(reports::executor_notice(target), "");
  const std::string cases = shown.cases > 1 ? fmt::format(" ({} cases)", shown.cases) : "";
  return printable(
      fmt::format("{} {}{}\n{}", name_of(finding.verdict), reports::title_of(finding), cases, indented(body, "  ")));
}

std::string closing_line(const Results& results) {
  const Target& target = results.target;
  return printable(fmt::format("{} in {:.1f} s: {} for {} on {}{}{}\n", reports::describe_counts(results.counts),
                               results.wall_seconds, target.engine, target.arch, target.device,
                               target.device == "cpu" ? " (the executor)" : "",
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
    entry.erase("pictures");
    entry["case"] = shown.case_path;
    entry["shape"] = shown.shape;
    entry["cases"] = shown.cases;
    entry["replay"] = shown.replay;
  }
  return json;
}

Exit status_of_judging(const Counts& counts) {
  if (counts[Verdict::Invalid] > 0) return Exit::BadInput;
  return counts[Verdict::Unjudged] > 0 || counts.judged() == 0 ? Exit::Unjudged : Exit::Clean;
}

}  // namespace attest::cli
