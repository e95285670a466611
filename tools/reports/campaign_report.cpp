#include "campaign_report.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "escape.hpp"

namespace attest::reports {
namespace {

bool looks_alike(const FindingGroup& a, const FindingGroup& b) {
  return a.known == b.known && a.finding.verdict == b.finding.verdict && a.finding.kind == b.finding.kind &&
         a.needs == b.needs && a.finding.kernel != b.finding.kernel;
}

bool is_incomplete(const CampaignReport& report) {
  const Counts& counts = report.campaign.counts;
  return !report.unmet.empty() || counts[Verdict::Unjudged] > 0 || counts.judged() == 0;
}

double share_covered(const std::vector<bool>& blocks) {
  return static_cast<double>(std::count(blocks.begin(), blocks.end(), true)) / static_cast<double>(blocks.size());
}

std::string percent(double share) { return fmt::format("{:.0f}%", 100 * share); }

}  // namespace

std::vector<Cluster> clusters_of(const CampaignReport& report) {
  std::vector<Cluster> clusters;
  for (const ReportedFinding& finding : report.findings) {
    const auto alike = std::find_if(clusters.begin(), clusters.end(), [&](const Cluster& cluster) {
      return looks_alike(cluster.first->group, finding.group);
    });
    if (alike == clusters.end()) {
      clusters.push_back({&finding});
    } else {
      alike->others.push_back(&finding);
    }
  }
  return clusters;
}

std::string headline(const CampaignReport& report) {
  const Campaign& campaign = report.campaign;
  const int64_t failures = campaign.count_new(Verdict::Fail);
  const int64_t hazards = campaign.count_new(Verdict::Hazard);
  const int64_t known = std::ssize(campaign.findings) - failures - hazards;
  std::string text = failures == 0 ? "No new failure" : counted(failures, "new failure");
  if (hazards > 0) text += ", " + counted(hazards, "new hazard");
  if (known > 0) text += fmt::format(", {} known", known);
  if (!campaign.fixed.empty()) text += fmt::format(", {} fixed", campaign.fixed.size());
  return is_incomplete(report) ? text + "; not everything was judged" : text;
}

Tone tone_of(const CampaignReport& report) {
  if (report.campaign.count_new(Verdict::Fail) > 0) return Tone::Bad;
  return is_incomplete(report) || report.campaign.count_new(Verdict::Hazard) > 0 ? Tone::Warning : Tone::Good;
}

std::string describe_run(const Campaign& campaign) {
  const Target& target = campaign.settings.target;
  return fmt::format("{} for {} on {}{}, seed {}, {:.0f} s: {}", target.engine, target.arch, target.device,
                     target.device == "cpu" ? " (the executor)" : "", campaign.settings.generator.seed,
                     campaign.wall_seconds, describe_counts(campaign.counts));
}

std::string describe_reach(const Campaign& campaign) {
  std::vector<double> shares;
  int64_t reached = 0;
  for (const auto& [name, tally] : campaign.kernels) {
    reached += tally.counts.judged() > 0 ? 1 : 0;
    if (!tally.coverage.empty()) shares.push_back(share_covered(tally.coverage));
  }
  std::sort(shares.begin(), shares.end());
  return fmt::format("judged {} cases on {} of {} kernels; {} cases span three or more key tiles{}",
                     campaign.counts.judged(), reached, campaign.kernels.size(), campaign.long_cases,
                     shares.empty() ? "" : "; median block coverage " + percent(shares[(shares.size() - 1) / 2]));
}

std::string describe_counts(const Counts& counts) {
  std::string text = fmt::format("{} pass, {} fail", counts[Verdict::Pass], counts[Verdict::Fail]);
  for (const Verdict verdict : {Verdict::Hazard, Verdict::Declined, Verdict::Invalid, Verdict::Unjudged}) {
    if (counts[verdict] > 0) text += fmt::format(", {} {}", counts[verdict], name_of(verdict));
  }
  return text;
}

std::string describe_case(const FindingGroup& group) {
  return group.needs.empty() ? group.shape : fmt::format("{}; needs {}", group.shape, fmt::join(group.needs, ", "));
}

std::string title_of(const Finding& finding) { return fmt::format("{} in {}", name_of(finding.kind), finding.kernel); }

Table kernel_table(const Campaign& campaign) {
  Table table{{"kernel", "judged", "pass", "hazard", "fail", "blocks", "of bound", "not reached because"}};
  for (const auto& [name, tally] : campaign.kernels) {
    const Counts& counts = tally.counts;
    const std::string_view reason = counts[Verdict::Unjudged] > 0 ? "its cases are unjudged" : "no case has gone to it";
    table.rows.push_back({name, fmt::to_string(counts.judged()), fmt::to_string(counts[Verdict::Pass]),
                          fmt::to_string(counts[Verdict::Hazard]), fmt::to_string(counts[Verdict::Fail]),
                          tally.coverage.empty() ? "" : percent(share_covered(tally.coverage)),
                          counts[Verdict::Pass] == 0 ? "" : percent(tally.worst_ratio),
                          std::string(counts.judged() > 0 ? "" : reason)});
  }
  for (const auto& [name, reason] : campaign.left_out) table.rows.push_back({name, "0", "", "", "", "", "", reason});
  return table;
}

Table decline_table(const Campaign& campaign) {
  Table table{{"cause", "cases", "example"}};
  for (const auto& [cause, tally] : campaign.declines)
    table.rows.push_back({cause, fmt::to_string(tally.cases), tally.example});
  return table;
}

}  // namespace attest::reports
