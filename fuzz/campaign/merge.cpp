#include "attest/fuzz/campaign/merge.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "attest/fuzz/campaign/campaign_json.hpp"
#include "attest/fuzz/campaign/known.hpp"
#include "attest/reference/error.hpp"
#include "attest/reference/files.hpp"

namespace attest {
namespace {

struct Part {
  std::string folder;
  Campaign campaign;
};

std::vector<Part> load_parts(const std::vector<std::string>& folders) {
  std::vector<Part> parts;
  for (const std::string& folder : folders) {
    Campaign campaign = CampaignFolder(folder).load();
    for (const Part& other : parts) {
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

void add_tallies(Campaign& total, const Part& part, const CampaignFolder& out) {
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

// In the order of their first cases, a group joins an earlier one wherever a single run would have put it there.
void add_findings(Campaign& total, const std::vector<Part>& parts, const CampaignFolder& out) {
  std::vector<std::tuple<int64_t, size_t, size_t>> order;  // first case, part, position
  for (size_t part = 0; part < parts.size(); ++part) {
    const std::vector<FindingGroup>& groups = parts[part].campaign.findings;
    for (size_t position = 0; position < groups.size(); ++position) {
      order.emplace_back(groups[position].known ? -1 : groups[position].first_case, part, position);
    }
  }
  std::sort(order.begin(), order.end());
  for (const auto& [first_case, part, position] : order) {
    const FindingGroup& group = parts[part].campaign.findings[position];
    const auto earlier = std::find_if(total.findings.begin(), total.findings.end(), [&](const FindingGroup& other) {
      return other.id == group.id || (!group.known && other.explains(group.finding, group.first_traits));
    });
    if (earlier != total.findings.end()) {
      earlier->cases += group.cases;
    } else {
      write_file(out.finding_path(group.id), read_file(CampaignFolder(parts[part].folder).finding_path(group.id)));
      total.findings.push_back(group);
    }
  }
}

}  // namespace

Campaign merge_campaigns(const std::vector<std::string>& folders, CampaignFolder& out) {
  const std::vector<Part> parts = load_parts(folders);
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
  for (const Part& part : parts) {
    total.next_case = std::min(total.next_case, part.campaign.next_case);
    add_tallies(total, part, out);
  }
  add_findings(total, parts, out);
  out.save(total);
  save_known(total, out);
  return total;
}

}  // namespace attest
