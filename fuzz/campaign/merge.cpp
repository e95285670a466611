#include "attest/fuzz/campaign/merge.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "attest/fuzz/campaign/campaign_json.hpp"
#include "attest/fuzz/campaign/ledger.hpp"
#include "attest/fuzz/runner/reproducer.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/files.hpp"

namespace attest {
namespace {

// Enough to tell a kernel with one hash from one that is compiled for each case.
constexpr int64_t kCasesOfOneBuild = 8;

struct StoredShard {
  std::string folder;
  Campaign campaign;
};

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

void check_builds(const std::vector<StoredShard>& parts) {
  std::map<std::string, std::pair<std::string, std::string>> first;  // the hash and the folder, by kernel
  for (const StoredShard& part : parts) {
    for (const auto& [name, tally] : part.campaign.kernels) {
      if (!tally.build || tally.build->varies || tally.counts.judged() < kCasesOfOneBuild) continue;
      const auto& [hash, folder] = first.try_emplace(name, tally.build->hash, part.folder).first->second;
      if (hash == tally.build->hash) continue;
      throw InputError(fmt::format("{}: ran another build of {} than {} did", part.folder, name, folder));
    }
  }
}

// True if `added` is the earliest of its reason so far.
bool add_reason(std::map<std::string, ReasonTally>& reasons, const std::string& key, const ReasonTally& added) {
  const auto [entry, is_new] = reasons.try_emplace(key, added);
  if (is_new) return true;
  ReasonTally& total = entry->second;
  const bool is_earlier = added.first_case < total.first_case;
  total = {total.cases + added.cases, std::min(total.first_case, added.first_case),
           is_earlier ? added.example : total.example};
  return is_earlier;
}

// One run would have shrunk the first case of each cause, as its shard has.
void add_findings(Campaign& total, const Campaign& shard) {
  for (const auto& [id, group] : shard.findings) {
    const auto [entry, is_new] = total.findings.try_emplace(id, group);
    if (is_new) continue;
    FindingGroup& sum = entry->second;
    FindingGroup later = group;
    if (later.first_case < sum.first_case) std::swap(sum, later);
    sum.cases += later.cases;
    sum.known = sum.known && later.known;
    sum.traits.add(later.traits);
  }
  if (!shard.known) return;
  if (!total.known) total.known.emplace();
  std::set<std::string> ids;
  for (const KnownCause& known : *total.known) ids.insert(known.cause.id);
  for (const KnownCause& known : *shard.known) {
    if (!ids.contains(known.cause.id)) total.known->push_back(known);
  }
}

void add_tallies(Campaign& total, const StoredShard& part, const CampaignFolder& out) {
  const Campaign& shard = part.campaign;
  total.counts += shard.counts;
  total.long_cases += shard.long_cases;
  total.sampled_cases += shard.sampled_cases;
  if (!shard.unfinished.empty()) total.unfinished = fmt::format("shard {}: {}", shard.shard.index, shard.unfinished);
  for (const auto& [cause, graphs] : shard.redrawn) total.redrawn[cause] += graphs;
  total.seconds += shard.seconds;
  total.wall_seconds = std::max(total.wall_seconds, shard.wall_seconds);
  for (const auto& [name, tally] : shard.kernels) {
    KernelTally& kernel = total.kernels[name];
    kernel.counts += tally.counts;
    kernel.worst_ratio = std::max(kernel.worst_ratio, tally.worst_ratio);
    add_coverage(kernel.coverage, tally.coverage);
    if (tally.build) add_build(kernel.build, *tally.build);
  }
  for (const auto& [name, cases] : shard.features) total.features[name] += cases;
  for (const auto& [key, cause] : shard.declines) add_reason(total.declines, key, cause);
  for (const auto& [id, cause] : shard.unjudged) {
    if (add_reason(total.unjudged, id, cause))
      write_file(out.unjudged_path(id), read_file(CampaignFolder(part.folder).unjudged_path(id)));
  }
  for (size_t tenth = 0; tenth < total.closeness.size(); ++tenth) total.closeness[tenth] += shard.closeness[tenth];
}

// A merge starts no engine, so it takes the script of a shard that has the same example.
void copy_reproducer(const FindingGroup& group, const std::vector<StoredShard>& parts, const CampaignFolder& out) {
  const std::filesystem::path path = reproducer_path(out.finding_path(group.id));
  for (const StoredShard& part : parts) {
    for (const auto& [id, own] : part.campaign.findings) {
      const std::filesystem::path script = reproducer_path(CampaignFolder(part.folder).finding_path(id));
      if (own.example == group.example && std::filesystem::exists(script)) return write_file(path, read_file(script));
    }
  }
  std::filesystem::remove(path);
}

}  // namespace

Campaign merge_campaigns(const std::vector<std::string>& folders, const std::optional<Requirements>& requirements,
                         CampaignFolder& out) {
  const std::vector<StoredShard> parts = load_parts(folders);
  check_builds(parts);
  out.lock();
  if (out.has_campaign() && !out.load().merged) {
    throw InputError(
        fmt::format("{}: holds a campaign that a merge would overwrite; name another folder", out.path().string()));
  }
  const Campaign& first = parts.at(0).campaign;
  Campaign total{.settings = first.settings,
                 .next_case = INT64_MAX,
                 .merged = true,
                 .requirements = requirements.value_or(first.requirements),
                 .library = first.library,
                 .computes_outputs = first.computes_outputs,
                 .left_out = first.left_out};
  total.missing_shards = first.missing_shards + first.shard.count - std::ssize(parts);
  for (const StoredShard& part : parts) {
    total.next_case = std::min(total.next_case, part.campaign.next_case);
    add_tallies(total, part, out);
    add_findings(total, part.campaign);
  }
  for (const auto& [id, group] : total.findings) {
    out.save_example(group);
    copy_reproducer(group, parts, out);
  }
  out.save(total);
  out.save_causes(total);
  return total;
}

}  // namespace attest
