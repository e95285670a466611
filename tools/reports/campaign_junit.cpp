#include <fmt/core.h>

#include "campaign_report.hpp"
#include "junit.hpp"

namespace attest::reports {

std::string campaign_junit(const CampaignReport& report, bool strict) {
  using enum JunitCase::Result;
  const Campaign& campaign = report.campaign;
  std::vector<JunitCase> cases;
  for (const ReportedFinding& reported : report.findings) {
    const Finding& finding = reported.group.finding;
    const bool blocks = !reported.group.known && (finding.verdict == Verdict::Fail || strict);
    cases.push_back(
        {finding.kernel, reported.group.id, blocks ? Failure : Skipped,
         fmt::format("{} {}: {}", reported.group.known ? "known" : "new", name_of(finding.verdict), finding.summary),
         fmt::format("{}case: {}\nreplay: {}\n{}", finding.detail, describe_case(reported.group), reported.replay,
                     reported.gpu_replay.empty()
                         ? ""
                         : fmt::format("{}; on a GPU: {}", kExecutorNotice, reported.gpu_replay))});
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
