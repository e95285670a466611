#include <fmt/format.h>

#include "campaign_report.hpp"
#include "junit.hpp"

namespace attest::reports {

std::string campaign_junit(const CampaignReport& report, bool strict) {
  using enum JunitCase::Result;
  const Campaign& campaign = report.campaign;
  std::vector<JunitCase> cases;
  for (const ShownFinding& shown : report.findings) {
    const Finding& finding = shown.finding;
    const bool blocks = !shown.known && (finding.verdict == Verdict::Fail || strict || campaign.known);
    std::string text = finding.detail;
    for (const auto& [name, value] : facts_of(shown)) text += fmt::format("{}: {}\n", name, value);
    text += fmt::format("replay: {}\n", shown.replay);
    if (!shown.gpu_replay.empty()) text += fmt::format("{}; on a GPU: {}", kExecutorNotice, shown.gpu_replay);
    cases.push_back({finding.kernel, shown.id, blocks ? Failure : Skipped,
                     fmt::format("{} {}: {}", shown.known ? "known" : "new", name_of(finding.verdict), finding.summary),
                     text});
  }
  for (const auto& [id, tally] : campaign.unjudged) cases.push_back({"unjudged", id, Error, tally.example});
  for (const std::string& sentence : report.unmet) cases.push_back({"required", sentence, Error, sentence});
  if (campaign.counts.judged() == 0) cases.push_back({"required", "any case", Error, "nothing was judged"});
  for (const auto& [name, tally] : campaign.kernels) {
    cases.push_back({name, "reached", tally.counts.judged() > 0 ? Passed : Skipped, describe_counts(tally.counts)});
  }
  return junit_xml("attest fuzz", cases);
}

}  // namespace attest::reports
