// A campaign for people and for CI systems. Every form is written from one CampaignReport.
#pragma once

#include <string>
#include <vector>

#include "attest/fuzz/campaign/campaign.hpp"
#include "html.hpp"
#include "shown_finding.hpp"

namespace attest::reports {

struct CampaignReport {
  Campaign campaign;
  std::string folder;
  std::vector<ShownFinding> findings;       // new before known, failures before hazards
  std::vector<std::string> unjudged_paths;  // as campaign.unjudged
  std::vector<std::string> unmet;           // what was asked for and not done
};

Venue venue_of(const Campaign& campaign);

// The words that the forms share. None of them is escaped.
std::string headline(const CampaignReport& report);  // holds no text from outside
Tone tone_of(const CampaignReport& report);
std::string describe_run(const Campaign& campaign);
std::string describe_reach(const Campaign& campaign);
std::string describe_counts(const Counts& counts);  // such as "98 pass, 0 fail, 2 declined"
std::string describe(const Cause& cause);           // its id and its note
Table kernel_table(const Campaign& campaign);
Table decline_table(const Campaign& campaign);

std::string markdown_table(const Table& table);
std::string campaign_markdown(const CampaignReport& report);
std::string campaign_html(const CampaignReport& report);
std::string campaign_junit(const CampaignReport& report, bool strict);

}  // namespace attest::reports
