// How `fuzz`, `merge` and `report` end: a campaign as the terminal or --json shows it, and its exit status.
#pragma once

#include "attest/fuzz/campaign/campaign_folder.hpp"
#include "attest/fuzz/campaign/requirements.hpp"
#include "command.hpp"
#include "reports/campaign_report.hpp"

namespace attest::cli {

reports::CampaignReport report_of(Campaign campaign, const CampaignFolder& folder);

struct GateFlags {
  std::string require;
  bool strict = false;
  bool json = false;

  void declare(Command& command);
  std::optional<Requirements> requirements() const;

  Exit status(const reports::CampaignReport& report) const;
  Exit conclude(const reports::CampaignReport& report) const;  // prints it, and returns its status
};

}  // namespace attest::cli
