#pragma once

#include <string>
#include <vector>

#include "attest/fuzz/campaign/campaign_folder.hpp"

namespace attest {

// Joins the shards of one campaign into `out`, as if one run had made them. Throws InputError if their settings or
// their kernels differ, if a shard is there twice, or if `out` holds a campaign that is not itself a merge.
Campaign merge_campaigns(const std::vector<std::string>& folders, const std::optional<Requirements>& requirements,
                         CampaignFolder& out);

}  // namespace attest
