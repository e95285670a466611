#include "campaign_summary.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "target_flags.hpp"
#include "text.hpp"

namespace attest::cli {
namespace {

// One source often ships as dozens of variants, and one fault in it should read as one.
bool looks_alike(const FindingGroup& a, const FindingGroup& b) {
  return a.finding.verdict == b.finding.verdict && a.finding.kind == b.finding.kind && a.needs == b.needs &&
         a.finding.kernel != b.finding.kernel;
}

ShownFinding show(const FindingGroup& group, const Target& target, const CampaignFolder& folder) {
  const std::string path = folder.finding_path(group.id).string();
  const std::string needs = group.needs.empty() ? "" : fmt::format("; needs {}", fmt::join(group.needs, ", "));
  const bool is_invalid = group.finding.kind == FaultKind::AcceptedInvalid;
  return {group.finding, path, group.shape + needs,
          replay_command(path, target, is_invalid ? " --expect-rejection" : ""), group.cases};
}

std::string describe_findings(const Campaign& campaign, const CampaignFolder& folder) {
  std::vector<FindingGroup> left = campaign.findings;
  std::sort(left.begin(), left.end(), [](const FindingGroup& a, const FindingGroup& b) {
    return std::tie(a.finding.verdict, a.first_case, a.id) < std::tie(b.finding.verdict, b.first_case, b.id);
  });
  std::string text;
  while (!left.empty()) {
    const FindingGroup first = left.front();
    left.erase(left.begin());
    text += describe(show(first, campaign.settings.target, folder), campaign.settings.target);
    const size_t others = std::erase_if(left, [&](const FindingGroup& group) { return looks_alike(first, group); });
    if (others > 0)
      text += fmt::format("  {} more like it in other kernels are in {}\n", others, folder.state_path().string());
    text += '\n';
  }
  return text;
}

std::string describe_reach(const Campaign& campaign) {
  const auto reached = std::count_if(campaign.kernels.begin(), campaign.kernels.end(),
                                     [](const auto& entry) { return entry.second.counts.judged() > 0; });
  std::string text = fmt::format("judged {} cases on {} of {} kernels; {} cases span three or more key tiles\n",
                                 campaign.counts.judged(), reached, campaign.kernels.size(), campaign.long_cases);
  std::vector<std::string> causes;
  causes.reserve(campaign.declines.size());
  for (const auto& [cause, tally] : campaign.declines) causes.push_back(fmt::format("{} {}", cause, tally.cases));
  return causes.empty() ? text : text + fmt::format("declined: {}\n", fmt::join(causes, ", "));
}

}  // namespace

Results results_of(const Campaign& campaign, const CampaignFolder& folder) {
  Results results{campaign.settings.target, campaign.counts, campaign.seconds, campaign.wall_seconds};
  for (const FindingGroup& group : campaign.findings) results.findings.push_back(show(group, results.target, folder));
  return results;
}

std::string summarize(const Campaign& campaign, const CampaignFolder& folder) {
  std::string text = describe_findings(campaign, folder);
  for (const auto& [id, tally] : campaign.unjudged) {
    text += fmt::format("unjudged ({} cases): {}\n  case: {}\n\n", tally.cases, tally.example,
                        folder.unjudged_path(id).string());
  }
  return printable(text + describe_reach(campaign)) + closing_line(results_of(campaign, folder));
}

}  // namespace attest::cli
