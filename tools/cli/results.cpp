#include "results.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "attest/fuzz/campaign/campaign_json.hpp"
#include "attest/fuzz/shrinker/cuts.hpp"
#include "attest/reference/shape_text.hpp"
#include "reports/campaign_report.hpp"
#include "target_flags.hpp"
#include "text.hpp"

namespace attest::cli {

using reports::ShownFinding;

ShownFinding show(const Finding& finding, const std::string& case_path, const Case& spec, const reports::Venue& venue,
                  const Replay& replay) {
  const std::string& script = replay.script;
  std::string flags = replay.flags;
  const auto problem = resolve_if_valid(spec);
  if (finding.kind == FaultKind::AcceptedInvalid && flags.find("--expect-rejection") == std::string::npos) {
    flags += " --expect-rejection";
  }
  ShownFinding shown{finding, case_path, problem ? describe(*problem) : "",
                     replay_command(case_path, venue.target, flags)};
  shown.script = script;
  const bool is_of_kernels =
      venue.is_executor() && nature_of(finding.kind) != Nature::Routing && finding.site != "engine";
  if (!script.empty()) {
    shown.gpu_replay = "python " + shell_word(script.starts_with('-') ? "./" + script : script);
  } else if (is_of_kernels && replay.is_host_code) {
    shown.gpu_replay = shown.replay + " --save-repro repro/  # writes the script to run there";
  } else if (is_of_kernels) {
    Target on_gpu = venue.target;
    on_gpu.device = "hip";
    on_gpu.exact_mfma = false;
    shown.gpu_replay = replay_command(case_path, on_gpu, flags);
  }
  return shown;
}

std::string describe(const ShownFinding& shown) {
  const Finding& finding = shown.finding;
  std::string body = one_line(finding.summary) + '\n' + printable(indented(finding.detail, ""));
  for (const auto& [name, value] : reports::facts_of(shown)) body += fmt::format("{}: {}\n", name, one_line(value));
  body += fmt::format("replay: {}\n", one_line(shown.replay));
  if (!shown.gpu_replay.empty())
    body += fmt::format("{}; on a GPU: {}\n", reports::kExecutorNotice, one_line(shown.gpu_replay));
  const std::string cases = shown.cases > 1 ? fmt::format(" ({} cases)", shown.cases) : "";
  return fmt::format("{} {}{}\n{}", name_of(finding.verdict), one_line(reports::title_of(shown)), cases,
                     indented(body, "  "));
}

std::string closing_line(const Results& results) {
  return fmt::format("{} in {:.1f} s: {}{}\n", reports::describe_counts(results.counts), results.wall_seconds,
                     one_line(describe(results.venue)), results.counts.judged() == 0 ? "; nothing was judged" : "");
}

Json results_to_json(const Results& results) {
  const Target& target = results.venue.target;
  Json json = {{"engine", target.engine},
               {"arch", target.arch},
               {"device", results.venue.computes_outputs ? "engine" : target.device},
               {"mfma", mfma_name(target.exact_mfma)},
               {"library", results.venue.library},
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
    if (!shown.script.empty()) entry["script"] = shown.script;
    entry["known"] = shown.known;
    if (shown.id.empty()) continue;
    entry["id"] = shown.id;
    entry["note"] = shown.note;
    entry["trigger"] = shown.trigger;
    entry["kernels"] = shown.kernels;
    entry["symptoms"] = shown.symptoms;
  }
  return json;
}

Exit status_of(const Results& results, bool hazards_count, bool is_complete) {
  const auto counts = [&](const ShownFinding& shown) {
    return !shown.known && (hazards_count || shown.finding.verdict == Verdict::Fail);
  };
  if (std::ranges::any_of(results.findings, counts)) return Exit::Finding;
  if (results.counts[Verdict::Invalid] > 0) return Exit::BadInput;
  return is_complete && results.counts[Verdict::Unjudged] == 0 && results.counts.judged() > 0 ? Exit::Clean
                                                                                              : Exit::Unjudged;
}

}  // namespace attest::cli
