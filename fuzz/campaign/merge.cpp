#include "attest/fuzz/campaign/merge.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "attest/fuzz/campaign/campaign_json.hpp"
#include "attest/fuzz/triage/known.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/files.hpp"

namespace attest {
namespace {

std::vector<StoredShard> load_parts(const std::vector<std::string>& folders) {
  std::vector<StoredShard> parts;
  for (const std::string& folder : folders) {
    Campaign campaign = CampaignFolder(folder).load();
    for (const StoredShard& other : parts) {
      const std::string difference = describe_difference(other.campaign.settings, campaign.settings);
      if (!difference.empty() || other.campaign.shard.count != campaign.shard.count) {
        throw InputError(
            fmt::format("{}: not a shard of the campaign in {}, which has {}", folder, other.folder,
                        difference.empty() ? fmt::format("{} shards", other.campaign.shard.count) : difference));
      }
      if (other.campaign.shard == campaign.shard) {
        throw InputError(fmt::format("{}: shard {} is also in {}", folder, campaign.shard.index, other.folder));
      }
    }
    parts.push_back({folder, std::move(campaign)});
  }
  return parts;
}

// True if `added` is the earliest of its cause so far.
bool add_cause(std::map<std::string, CauseTally>& causes, const std::string& key, const CauseTally& added) {
  const auto [entry, is_new] = causes.try_emplace(key, added);
  if (is_new) return true;
  CauseTally& total = entry->second;
  const bool is_earlier = added.first_case < total.first_case;
  total = {total.cases + added.cases, std::min(total.first_case, added.first_case),
           is_earlier ? added.example : total.example};
  return is_earlier;
}

void add_tallies(Campaign& total, const StoredShard& part, const CampaignFolder& out) {
  const Campaign& shard = part.campaign;
  total.counts += shard.counts;
  total.long_cases += shard.long_cases;
  total.seconds += shard.seconds;
  total.wall_seconds = std::max(total.wall_seconds, shard.wall_seconds);
  for (const auto& [name, tally] : shard.kernels) {
    KernelTally& kernel = total.kernels[name];
    kernel.counts += tally.counts;
    kernel.worst_ratio = std::max(kernel.worst_ratio, tally.worst_ratio);
    add_coverage(kernel.coverage, tally.coverage);
  }
  for (const auto& [name, cases] : shard.features) total.features[name] += cases;
  for (const auto& [key, cause] : shard.declines) add_cause(total.declines, key, cause);
  for (const auto& [id, cause] : shard.unjudged) {
    if (add_cause(total.unjudged, id, cause))
      write_file(out.unjudged_path(id), read_file(CampaignFolder(part.folder).unjudged_path(id)));
  }
  for (size_t tenth = 0; tenth < total.closeness.size(); ++tenth) total.closeness[tenth] += shard.closeness[tenth];
}

}  // namespace

Merge merge_campaigns(const std::vector<std::string>& folders, const MergeMeans& means, CampaignFolder& out) {
  const std::vector<StoredShard> parts = load_parts(folders);
  out.lock();
  if (out.has_campaign() && !out.load().merged) {
    throw InputError(
        fmt::format("{}: holds a campaign that a merge would overwrite; name another folder", out.path().string()));
  }
  const Campaign& first = parts.at(0).campaign;
  Campaign total{.settings = first.settings,
                 .next_case = INT64_MAX,
                 .merged = true,
                 .left_out = first.left_out,
                 .fixed = first.fixed};
  total.missing_shards = first.missing_shards + first.shard.count - std::ssize(parts);
  for (const StoredShard& part : parts) {
    total.next_case = std::min(total.next_case, part.campaign.next_case);
    add_tallies(total, part, out);
  }
  Regrouping regrouping = regroup(parts, means);
  for (const auto& [id, text] : regrouping.case_texts) write_file(out.finding_path(id), text);
  total.findings = std::move(regrouping.groups);
  out.save(total);
  save_known(total, out);
  return {std::move(total), regrouping.inexact};
}

}  // namespace attest
