#include "attest/fuzz/campaign/run_campaign.hpp"

#include <fmt/core.h>

#include "attest/fuzz/campaign/campaign_json.hpp"
#include "attest/fuzz/campaign/guidance.hpp"
#include "attest/fuzz/campaign/ledger.hpp"
#include "attest/fuzz/campaign/worker_pool.hpp"
#include "attest/fuzz/triage/known.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/pattern.hpp"

namespace attest {
namespace {

constexpr double kSaveSeconds = 2;
// How far workers may run ahead of a case that waits for its shrink.
constexpr int64_t kLookaheadPerJob = 64;

Campaign resume(const CampaignSettings& settings, Shard shard, const CampaignFolder& folder) {
  Campaign saved = folder.load();
  if (saved.merged)
    throw InputError(fmt::format("{}: a merge cannot be resumed; resume its shards", folder.path().string()));
  const std::string difference = saved.shard == shard
                                     ? describe_difference(saved.settings, settings)
                                     : fmt::format("shard {}/{}", saved.shard.index, saved.shard.count);
  if (!difference.empty()) {
    throw InputError(fmt::format("{}: the campaign was started with {}; resume it with the same flags",
                                 folder.state_path().string(), difference));
  }
  return saved;
}

Campaign open_campaign(const CampaignSettings& settings, Shard shard, const CampaignRun& run, Worker& local,
                       CampaignFolder& folder) {
  const std::vector<KnownFinding> known =
      run.known_path.empty() ? std::vector<KnownFinding>() : load_known(run.known_path);
  folder.lock();
  if (folder.has_campaign()) {
    if (run.resume) return resume(settings, shard, folder);
    throw InputError(fmt::format("{}: holds a campaign already; add --resume to carry on, or name another folder",
                                 folder.path().string()));
  }
  Campaign campaign{.settings = settings, .shard = shard, .next_case = shard.index};
  // A guided case cannot be drawn again from its number.
  if (shard.count > 1 && !settings.guidance) campaign.journal.emplace();
  for (const KernelProfile& aim : local.generator().aims()) campaign.kernels.try_emplace(aim.name);
  const Pattern pattern(settings.generator.kernel_pattern, "--kernel");
  for (const auto& [name, reason] : local.runner().engine().left_out()) {
    if (pattern.found_in(name)) campaign.left_out.emplace(name, reason);
  }
  replay_known(known, local.runner(), campaign, folder);
  return campaign;
}

class CampaignLoop {
 public:
  CampaignLoop(Campaign& campaign, const CampaignRun& run, const CampaignFolder& folder, Worker& local)
      : campaign_(campaign),
        run_(run),
        folder_(folder),
        ledger_(campaign, folder),
        pool_(campaign.settings, local, run.worker_command, run.jobs),
        next_to_submit_(campaign.next_case) {
    if (!campaign.settings.guidance) return;
    guidance_.emplace(local.generator(), run.corpus_path.empty() ? folder.corpus_path().string() : run.corpus_path,
                      campaign.settings.generator.seed);
  }

  void run() {
    ledger_.save();
    while (!is_over()) {
      submit();
      for (TaskResult& result : pool_.collect()) ledger_.receive(std::move(result));
      const size_t known = campaign_.findings.size();
      while (!has_enough_findings()) {
        const auto entered = ledger_.enter_next();
        if (!entered) break;
        if (guidance_) guidance_->learn(*entered);
      }
      campaign_.wall_seconds += clock_.lap();
      if (campaign_.findings.size() > known || since_save_.seconds() > kSaveSeconds) save();
      if (run_.on_progress && !run_.on_progress(campaign_)) break;
    }
    save();
    save_known(campaign_, folder_);
  }

 private:
  bool has_enough_findings() const {
    const int64_t hazards = run_.hazards_count ? campaign_.count_new(Verdict::Hazard) : 0;
    return run_.max_findings && campaign_.count_new(Verdict::Fail) + hazards >= *run_.max_findings;
  }

  bool is_out_of_time() const { return run_.seconds && campaign_.wall_seconds >= *run_.seconds; }
  bool wants_more() const { return (!run_.cases || next_to_submit_ < *run_.cases) && !is_out_of_time(); }

  // The cases under way may need minutes of shrinking. Past the time, they matter only if they can change the verdict.
  bool is_over() const {
    if (has_enough_findings() || (is_out_of_time() && campaign_.count_new(Verdict::Fail) > 0)) return true;
    return !wants_more() && campaign_.next_case >= next_to_submit_;
  }

  void submit() {
    for (const Task& task : ledger_.take_shrink_requests()) pool_.submit(task);
    const int64_t horizon = campaign_.next_case + kLookaheadPerJob * run_.jobs * campaign_.shard.count;
    while (wants_more() && pool_.has_room() && next_to_submit_ < horizon) {
      pool_.submit({next_to_submit_, guidance_ ? guidance_->parent_for(next_to_submit_) : std::nullopt});
      next_to_submit_ += campaign_.shard.count;
    }
  }

  void save() {
    ledger_.save();
    if (guidance_) guidance_->save();
    since_save_.lap();
  }

  Campaign& campaign_;
  const CampaignRun& run_;
  const CampaignFolder& folder_;
  Ledger ledger_;
  WorkerPool pool_;
  std::optional<Guidance> guidance_;
  int64_t next_to_submit_;
  Stopwatch clock_;
  Stopwatch since_save_;
};

}  // namespace

Campaign run_campaign(const CampaignSettings& settings, Shard shard, const CampaignRun& run, CampaignFolder& folder) {
  Worker local(settings);
  Campaign campaign = open_campaign(settings, shard, run, local, folder);
  CampaignLoop(campaign, run, folder, local).run();
  return campaign;
}

}  // namespace attest
