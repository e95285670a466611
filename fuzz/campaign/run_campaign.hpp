#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "attest/fuzz/campaign/campaign_folder.hpp"

namespace attest {

// How far to go and with what means. None of it changes what a given case gives.
struct CampaignRun {
  std::optional<int64_t> cases;         // case numbers below this, over all shards and earlier runs
  std::optional<double> seconds;        // over earlier runs too
  std::optional<int64_t> max_findings;  // new failures
  bool strict = false;                  // hazards count towards max_findings, as they do with known causes
  bool resume = false;
  std::string known_path;                    // read when the campaign starts
  std::optional<Requirements> requirements;  // else those that it had
  std::string corpus_path;                   // with guidance; empty: the folder's own
  std::vector<std::string> worker_command;   // empty: one worker, in this process
  int jobs = 1;
  // Called often; returning false stops the campaign, saved and ready to resume.
  std::function<bool(const Campaign&)> on_progress;
};

// Throws InputError if the folder is in use, or holds a campaign that is not to be resumed, or has other
// settings or other kernels.
Campaign run_campaign(const CampaignSettings& settings, Shard shard, const CampaignRun& run, CampaignFolder& folder);

}  // namespace attest
