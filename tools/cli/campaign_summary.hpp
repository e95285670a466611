// A campaign as the terminal and --json show it.
#pragma once

#include "attest/fuzz/campaign/campaign_folder.hpp"
#include "results.hpp"

namespace attest::cli {

Results results_of(const Campaign& campaign, const CampaignFolder& folder);
std::string summarize(const Campaign& campaign, const CampaignFolder& folder);

}  // namespace attest::cli
