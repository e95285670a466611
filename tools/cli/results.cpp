#include "results.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "attest/fuzz/campaign/campaign_json.hpp"
#include "reports/campaign_report.hpp"
#include "target_flags.hpp"
#include "text.hpp"

namespace attest::cli {
std::string describe(const ShownFinding& shown) {
  const Finding& finding = shown.finding;
  std::string body = finding.summary + '\n' + indented(finding.detail, "");
  if (!shown.shape.empty()) body += fmt::format("case: {}\n", shown.shape);
  body += fmt::format("replay: {}\n", shown.replay);
  if (!shown.gpu_replay.empty()) body += fmt::format("{}; on a GPU: {}\n", reports::kExecutorNotice, shown.gpu_replay);
  const std::string cases = shown.cases > 1 ? fmt::format(" ({} cases)", shown.cases) : "";
  return printable(
      fmt::format("{} {}{}\n{}", name_of(finding.verdict), reports::title_of(finding), cases, indented(body, "  ")));
}

std::string gpu_replay_command(const Finding& finding, const std::string& case_path, Target target,
                               const std::string& flags) {
  const bool is_about_routing = finding.kind == FaultKind::BrokenClaim || finding.kind == FaultKind::AcceptedInvalid;
  if (target.device != "cpu" || is_about_routing) return "";
  target.device = "hip";
  return replay_command(case_path, target, flags);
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
    if (!shown.gpu_replay.empty()) entry["gpu_replay"] = shown.gpu_replay;
  }
  return json;
}

Exit status_of_judging(const Counts& counts) {
  if (counts[Verdict::Invalid] > 0) return Exit::BadInput;
  return counts[Verdict::Unjudged] > 0 || counts.judged() == 0 ? Exit::Unjudged : Exit::Clean;
}

}  // namespace attest::cli
