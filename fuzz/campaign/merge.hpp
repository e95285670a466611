#pragma once

#include <string>
#include <vector>

#include "attest/fuzz/campaign/campaign_folder.hpp"
#include "attest/fuzz/campaign/regroup.hpp"

namespace attest {

struct Merge {
  Campaign campaign;
  std::string inexact;  // as in Regrouping
};

// Joins the shards of one campaign into `out`, as if one run had made them. Throws InputError if their settings
// differ, if a shard is there twice, or if `out` holds a campaign that is not itself a merge.
Merge merge_campaigns(const std::vector<std::string>& folders, const MergeMeans& means, CampaignFolder& out);

}  // namespace attest
