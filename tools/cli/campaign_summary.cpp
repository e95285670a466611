#include "campaign_summary.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "results.hpp"
#include "target_flags.hpp"
#include "text.hpp"

namespace attest::cli {
namespace {

using reports::CampaignReport;

ShownFinding show(const reports::ReportedFinding& reported) {
  return {reported.group.finding, reported.case_path,  reports::describe_case(reported.group),
          reported.replay,        reported.gpu_replay, reported.group.cases};
}

Results results_of(const CampaignReport& report) {
  const Campaign& campaign = report.campaign;
  Results results{campaign.settings.target, campaign.counts, campaign.seconds, campaign.wall_seconds};
  for (const reports::ReportedFinding& reported : report.findings) results.findings.push_back(show(reported));
  return results;
}

std::string as_json(const CampaignReport& report) {
  Json json = results_to_json(results_of(report));
  for (size_t index = 0; index < report.findings.size(); ++index) {
    json["findings"][index]["id"] = report.findings[index].group.id;
    json["findings"][index]["known"] = report.findings[index].group.known;
  }
  json["fixed"] = Json::array();
  for (const FindingGroup& group : report.campaign.fixed) json["fixed"].push_back(group.id);
  json["unmet"] = report.unmet;
  return pretty_json(json);
}

std::string describe_new_findings(const CampaignReport& report) {
  std::string text;
  for (const reports::Cluster& cluster : reports::clusters_of(report)) {
    if (cluster.first->group.known) continue;
    text += describe(show(*cluster.first));
    if (!cluster.others.empty()) {
      text += fmt::format("  and {} more like it in other kernels: see attest report {}\n", cluster.others.size(),
                          shell_word(report.folder));
    }
    text += '\n';
  }
  return text;
}

std::string as_text(const CampaignReport& report) {
  const Campaign& campaign = report.campaign;
  std::string text = describe_new_findings(report);
  size_t position = 0;
  for (const auto& [id, tally] : campaign.unjudged) {
    text += fmt::format("unjudged ({} cases): {}\n  case: {}\n\n", tally.cases, tally.example,
                        report.unjudged_paths.at(position++));
  }
  for (const FindingGroup& group : campaign.fixed)
    text += fmt::format("fixed: {} ({})\n", reports::title_of(group.finding), group.id);
  for (const std::string& sentence : report.unmet) text += fmt::format("required: {}\n", sentence);

  std::vector<std::string> causes;
  causes.reserve(campaign.declines.size());
  for (const auto& [cause, tally] : campaign.declines) causes.push_back(fmt::format("{} {}", cause, tally.cases));
  if (!causes.empty()) text += fmt::format("declined: {}\n", fmt::join(causes, ", "));
  return printable(fmt::format("{}{}\n{}{}\n", text, reports::describe_reach(campaign),
                               closing_line(results_of(report)), reports::headline(report)));
}

}  // namespace

CampaignReport report_of(Campaign campaign, const CampaignFolder& folder, const Requirements& requirements) {
  CampaignReport report{.folder = folder.path().string(), .unmet = unmet(requirements, campaign)};
  for (const FindingGroup& group : campaign.findings) {
    const std::string path = folder.finding_path(group.id).string();
    const Target& target = campaign.settings.target;
    const std::string flags = group.finding.kind == FaultKind::AcceptedInvalid ? " --expect-rejection" : "";
    report.findings.push_back(
        {group, path, replay_command(path, target, flags), gpu_replay_command(group.finding, path, target, flags)});
  }
  const auto rank = [](const FindingGroup& group) {
    return std::tie(group.known, group.finding.verdict, group.first_case, group.id);
  };
  std::sort(report.findings.begin(), report.findings.end(),
            [&](const auto& a, const auto& b) { return rank(a.group) < rank(b.group); });
  for (const auto& [id, tally] : campaign.unjudged) report.unjudged_paths.push_back(folder.unjudged_path(id).string());
  report.campaign = std::move(campaign);
  return report;
}

void GateFlags::declare(Command& command) {
  command.option("--require", require, "A file that names what must have been judged, else exit 3");
  command.flag("--strict", strict, "Exit 1 on a new hazard too");
  command.flag("--json", json, "Print one JSON object");
}

Requirements GateFlags::requirements() const { return require.empty() ? Requirements() : load_requirements(require); }

Exit GateFlags::status(const CampaignReport& report) const {
  const Campaign& campaign = report.campaign;
  if (campaign.count_new(Verdict::Fail) > 0 || (strict && campaign.count_new(Verdict::Hazard) > 0))
    return Exit::Finding;
  return report.unmet.empty() ? status_of_judging(campaign.counts) : Exit::Unjudged;
}

Exit GateFlags::conclude(const CampaignReport& report) const {
  fmt::print("{}", json ? as_json(report) : as_text(report));
  return status(report);
}

}  // namespace attest::cli
