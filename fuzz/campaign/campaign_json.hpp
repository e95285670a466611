// The campaign file, format "attest-campaign" (docs/formats.md), and the parts that workers' messages share with it.
#pragma once

#include "attest/fuzz/campaign/campaign_folder.hpp"
#include "attest/reference/support/json.hpp"

namespace attest {

// Versions before 3 keep their cases only in the folder.
Campaign read_campaign(const JsonField& document, const CampaignFolder& folder);
Json campaign_to_json(const Campaign& campaign);

CampaignSettings read_settings(const JsonField& field);
Json settings_to_json(const CampaignSettings& settings);

// Empty if they are equal, else the first of `was` that differs, such as "seed 3".
std::string describe_difference(const CampaignSettings& was, const CampaignSettings& now);

Seconds read_seconds(const JsonField& field);
Json seconds_to_json(const Seconds& seconds);

Json counts_to_json(const Counts& counts);

// One character a block, "1" where it ran.
std::vector<bool> read_coverage(const JsonField& field);
std::string coverage_to_text(const std::vector<bool>& coverage);

}  // namespace attest
