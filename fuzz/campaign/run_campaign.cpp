#include "attest/fuzz/campaign/run_campaign.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "attest/fuzz/campaign/campaign_json.hpp"
#include "attest/fuzz/campaign/ledger.hpp"
#include "attest/fuzz/campaign/worker_pool.hpp"
#include "attest/reference/error.hpp"

namespace attest {
namespace {

constexpr double kSaveSeconds = 2;
// How far workers may run ahead of a case that waits for its shrink.
constexpr int64_t kLookaheadPerJob = 64;

void check_resumable(const Campaign& saved, const CampaignSettings& settings, Shard shard,
                     const CampaignFolder& folder) {
  const auto refuse = [&](const std::string& field, const std::string& was) {
    throw InputError(fmt::format("{}: {}: the campaign was started with {}; resume it with the same flags",
                                 folder.state_path().string(), field, was));
  };
  if (saved.shard != shard) refuse("shard", fmt::format("{}/{}", saved.shard.index, saved.shard.count));
  const Json was = settings_to_json(saved.settings);
  const Json now = settings_to_json(settings);
  for (const auto& [key, value] : was.items()) {
    if (now.at(key) != value) refuse("settings." + key, compact_json(value));
  }
}

Campaign open_campaign(const CampaignSettings& settings, Shard shard, bool resume, CampaignFolder& folder) {
  folder.lock();
  if (!folder.has_campaign()) return {.settings = settings, .shard = shard, .next_case = shard.index};
  if (!resume) {
    throw InputError(fmt::format("{}: holds a campaign already; add --resume to carry on, or name another folder",
                                 folder.path().string()));
  }
  Campaign saved = folder.load();
  check_resumable(saved, settings, shard, folder);
  return saved;
}

class CampaignLoop {
 public:
  CampaignLoop(Campaign& campaign, const CampaignRun& run, const CampaignFolder& folder, Worker& local)
      : campaign_(campaign),
        run_(run),
        folder_(folder),
        ledger_(campaign, folder),
        pool_(campaign.settings, local, run.worker_command, run.jobs),
        next_to_submit_(campaign.next_case) {}

  void run() {
    folder_.save(campaign_);
    while (!has_enough_findings() && (wants_more() || campaign_.next_case < next_to_submit_)) {
      submit();
      for (TaskResult& result : pool_.collect()) ledger_.receive(std::move(result));
      const size_t known = campaign_.findings.size();
      while (!has_enough_findings() && ledger_.enter_next()) {
      }
      campaign_.wall_seconds += clock_.lap();
      if (campaign_.findings.size() > known || since_save_.seconds() > kSaveSeconds) save();
      if (run_.on_progress && !run_.on_progress(campaign_)) break;
    }
    save();
  }

 private:
  bool has_enough_findings() const { return run_.max_findings && std::ssize(campaign_.findings) >= *run_.max_findings; }

  bool wants_more() const {
    return (!run_.cases || next_to_submit_ < *run_.cases) && (!run_.seconds || campaign_.wall_seconds < *run_.seconds);
  }

  void submit() {
    for (const Task& task : ledger_.take_shrink_requests()) pool_.submit(task);
    const int64_t horizon = campaign_.next_case + kLookaheadPerJob * run_.jobs * campaign_.shard.count;
    while (wants_more() && pool_.has_room() && next_to_submit_ < horizon) {
      pool_.submit({.index = next_to_submit_});
      next_to_submit_ += campaign_.shard.count;
    }
  }

  void save() {
    folder_.save(campaign_);
    since_save_.lap();
  }

  Campaign& campaign_;
  const CampaignRun& run_;
  const CampaignFolder& folder_;
  Ledger ledger_;
  WorkerPool pool_;
  int64_t next_to_submit_;
  Stopwatch clock_;
  Stopwatch since_save_;
};

}  // namespace

Campaign run_campaign(const CampaignSettings& settings, Shard shard, const CampaignRun& run, CampaignFolder& folder) {
  Worker local(settings);
  Campaign campaign = open_campaign(settings, shard, run.resume, folder);
  for (const KernelProfile& aim : local.generator().aims()) campaign.kernels.try_emplace(aim.name);
  CampaignLoop(campaign, run, folder, local).run();
  return campaign;
}

}  // namespace attest
