// A campaign for people and for CI systems. Every form is written from one CampaignReport.
#pragma once

#include <string>
#include <vector>

#include "attest/fuzz/campaign/campaign.hpp"
#include "html.hpp"

namespace attest::reports {

struct ReportedFinding {
  FindingGroup group;
  std::string case_path;
  std::string replay;      // a command
  std::string gpu_replay;  // for a finding of the executor, the command that tries it on hardware
};

struct CampaignReport {
  Campaign campaign;
  std::string folder;
  std::vector<ReportedFinding> findings;    // new before known, failures before hazards
  std::vector<std::string> unjudged_paths;  // as campaign.unjudged
  std::vector<std::string> unmet;           // requirements
};

// One source often ships as dozens of variants, and one fault in it should read as one.
struct Cluster {
  const ReportedFinding* first = nullptr;
  std::vector<const ReportedFinding*> others;  // alike, in other kernels
};
std::vector<Cluster> clusters_of(const CampaignReport& report);

inline constexpr const char* kExecutorNotice = "seen on the executor, not on hardware";

// The words that the forms share. None of them is escaped.
std::string headline(const CampaignReport& report);  // holds no text from outside
Tone tone_of(const CampaignReport& report);
std::string describe_run(const Campaign& campaign);
std::string describe_reach(const Campaign& campaign);
std::string describe_counts(const Counts& counts);  // such as "98 pass, 0 fail, 2 declined"
std::string describe_case(const FindingGroup& group);
std::string title_of(const Finding& finding);
Table kernel_table(const Campaign& campaign);
Table decline_table(const Campaign& campaign);

std::string markdown_table(const Table& table);
std::string campaign_markdown(const CampaignReport& report);
std::string campaign_html(const CampaignReport& report);  // reads the findings' case files
std::string campaign_junit(const CampaignReport& report, bool strict);

}  // namespace attest::reports
