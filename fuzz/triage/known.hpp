// Findings that a team already knows: format "attest-known" (docs/formats.md). Each carries its case, so a campaign
// can run it again and say whether it is fixed, however the kernel was rebuilt.
#pragma once

#include <filesystem>
#include <vector>

#include "attest/fuzz/campaign/campaign_folder.hpp"
#include "attest/fuzz/runner/runner.hpp"

namespace attest {

struct KnownFinding {
  FindingGroup group;
  Case spec;
};

std::vector<KnownFinding> load_known(const std::filesystem::path& path);

// Lists the campaign's findings, new and known, for use by the next one.
void save_known(const Campaign& campaign, const CampaignFolder& folder);

// Runs each known case. One that still shows its fault becomes a known group of the campaign, and one that is judged
// without it is listed as fixed. The others, such as those of another architecture, are left out.
void replay_known(const std::vector<KnownFinding>& known, Runner& runner, Campaign& campaign,
                  const CampaignFolder& folder);

}  // namespace attest
