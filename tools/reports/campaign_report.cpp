#include "campaign_report.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "escape.hpp"

namespace attest::reports {
namespace {

bool is_incomplete(const CampaignReport& report) {
  const Counts& counts = report.campaign.counts;
  return !report.unmet.empty() || counts[Verdict::Unjudged] > 0 || counts.judged() == 0;
}

double share_covered(const std::vector<bool>& blocks) {
  return static_cast<double>(std::count(blocks.begin(), blocks.end(), true)) / static_cast<double>(blocks.size());
}

std::string percent(double share) { return fmt::format("{:.0f}%", 100 * share); }

}  // namespace

Venue venue_of(const Campaign& campaign) {
  return {campaign.settings.target, campaign.library, campaign.computes_outputs};
}

std::string headline(const CampaignReport& report) {
  const Campaign& campaign = report.campaign;
  const int64_t failures = campaign.count_new(Verdict::Fail);
  const int64_t hazards = campaign.count_new(Verdict::Hazard);
  const int64_t known = std::ssize(campaign.findings) - failures - hazards;
  std::string text = failures == 0 ? "No new failure" : counted(failures, "new failure");
  if (hazards > 0) text += ", " + counted(hazards, "new hazard");
  if (known > 0) text += fmt::format(", {} known", known);
  if (const size_t fixed = campaign.fixed().size()) text += fmt::format(", {} fixed", fixed);
  if (const size_t untried = campaign.not_tried().size()) text += fmt::format(", {} not tried", untried);
  return is_incomplete(report) ? text + "; not everything was judged" : text;
}

Tone tone_of(const CampaignReport& report) {
  if (report.campaign.count_new(Verdict::Fail) > 0) return Tone::Bad;
  return is_incomplete(report) || report.campaign.count_new(Verdict::Hazard) > 0 ? Tone::Warning : Tone::Good;
}

std::string describe_run(const Campaign& campaign) {
  return fmt::format("{}, seed {}, {:.0f} s: {}", describe(venue_of(campaign)), campaign.settings.generator.seed,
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
  return fmt::format(
      "judged {} cases on {} of {} kernels; {} cases span three or more key tiles{}{}", campaign.counts.judged(),
      reached, campaign.kernels.size(), campaign.long_cases,
      campaign.sampled_cases > 0 ? fmt::format("; {} were judged on a sample of rows", campaign.sampled_cases) : "",
      shares.empty() ? "" : "; median block coverage " + percent(shares[(shares.size() - 1) / 2]));
}

std::string describe_counts(const Counts& counts) {
  std::string text = fmt::format("{} pass, {} fail", counts[Verdict::Pass], counts[Verdict::Fail]);
  for (const Verdict verdict : {Verdict::Hazard, Verdict::Declined, Verdict::Invalid, Verdict::Unjudged}) {
    if (counts[verdict] > 0) text += fmt::format(", {} {}", counts[verdict], name_of(verdict));
  }
  return counts.vacuous > 0 ? fmt::format("{}, {} vacuous", text, counts.vacuous) : text;
}

std::string describe(const Cause& cause) { return cause.note.empty() ? cause.id : cause.id + ": " + cause.note; }

Table kernel_table(const Campaign& campaign) {
  Table table{{"kernel", "judged", "pass", "hazard", "fail", "blocks", "of bound", "not reached because"}};
  for (const auto& [name, tally] : campaign.kernels) {
    const Counts& counts = tally.counts;
    const std::string_view reason =
        counts[Verdict::Unjudged] + counts.vacuous > 0 ? "its cases are unjudged" : "no case has gone to it";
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
  Table table{{"cause", "cases", "drawn again", "example"}};
  std::map<std::string, ReasonTally> declines = campaign.declines;
  for (const auto& [cause, graphs] : campaign.redrawn) declines.try_emplace(cause);
  for (const auto& [cause, tally] : declines) {
    const int64_t redrawn = campaign.redrawn.contains(cause) ? campaign.redrawn.at(cause) : 0;
    table.rows.push_back({cause, fmt::to_string(tally.cases), fmt::to_string(redrawn), tally.example});
  }
  return table;
}

}  // namespace attest::reports
