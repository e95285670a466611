#include "attest/fuzz/campaign/run_campaign.hpp"

#include <fmt/format.h>
#include <algorithm>

#include "attest/fuzz/campaign/campaign_json.hpp"
#include "attest/fuzz/campaign/guidance.hpp"
#include "attest/fuzz/campaign/ledger.hpp"
#include "attest/fuzz/campaign/worker_pool.hpp"
#include "attest/fuzz/runner/reproducer.hpp"
#include "attest/fuzz/triage/known.hpp"
#include "attest/kernels/engine_failure.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/pattern.hpp"

namespace attest {
namespace {

constexpr double kSaveSeconds = 2;
// How far workers may run ahead of a slow case.
constexpr int64_t kLookaheadPerJob = 512;

// What is under way when the time is up may take this much longer.
double grace_after(double seconds) { return std::clamp(seconds / 10, 5.0, 60.0); }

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

// What passed on another build says nothing of this one.
void check_builds(const Campaign& campaign, const Worker& local, const CampaignFolder& folder) {
  for (const auto& [name, tally] : campaign.kernels) {
    if (!tally.build) continue;
    const Draw draw = local.generator().draw(tally.build->first_case, tally.build->parent);
    Routing routing;
    try {
      routing = local.engine().route(resolve(build_case(draw.blueprint)));
    } catch (const EngineFailure&) {
      routing = Decline();
    }
    const auto is_same = [&](const RoutedKernel& kernel) {
      return kernel.name == name && kernel.hash == tally.build->hash;
    };
    if (const auto* route = std::get_if<Route>(&routing); route && std::ranges::any_of(route->kernels, is_same))
      continue;
    throw InputError(fmt::format("{}: the kernel {} has changed since the campaign began; start one in another folder",
                                 folder.state_path().string(), name));
  }
}

// Only the examples of the campaign's own kernels are run.
void replay_known(Campaign& campaign, Triage& triage, const CampaignFolder& folder) {
  const std::vector<Cause> given = triage.causes();
  const bool is_aimed = !campaign.settings.generator.kernel_pattern.empty();
  std::vector<Replay::Status> statuses(given.size());
  for (size_t index = 0; index < given.size(); ++index) {
    const std::optional<Example>& example = given[index].example;
    if (!example || (is_aimed && !campaign.kernels.contains(example->kernel))) continue;
    const Replay& replay = triage.replay(index);
    statuses[index] = replay.status;
    if (!replay.finding) continue;
    const std::string& id = given[index].id;
    folder.save_example(campaign.findings[id] = {id, *replay.finding, example->spec, -1, 0, true});
  }
  campaign.known.emplace();
  for (Cause& cause : triage.causes()) campaign.known->push_back({std::move(cause), statuses[campaign.known->size()]});
}

void start(Campaign& campaign, Worker& local) {
  campaign.library = local.engine().library_version();
  campaign.computes_outputs = local.engine().computes_outputs();
  for (const KernelProfile& aim : local.generator().aims()) campaign.kernels.try_emplace(aim.name);
  const Pattern pattern(campaign.settings.generator.kernel_pattern, "--kernel");
  for (const auto& [name, reason] : local.engine().left_out()) {
    if (pattern.found_in(name)) campaign.left_out.emplace(name, reason);
  }
}

class CampaignLoop {
 public:
  CampaignLoop(Campaign& campaign, const CampaignRun& run, const CampaignFolder& folder, Worker& local)
      : campaign_(campaign),
        run_(run),
        folder_(folder),
        engine_(local.engine()),
        ledger_(campaign, folder),
        pool_(campaign.settings, local, run.worker_command, run.jobs),
        next_to_submit_(campaign.next_case),
        started_at_(campaign.wall_seconds) {
    if (!campaign.settings.guidance) return;
    guidance_.emplace(local.generator(), run.corpus_path.empty() ? folder.corpus_path().string() : run.corpus_path,
                      campaign.settings.generator.seed);
  }

  void run() {
    campaign_.unfinished = kStoppedEarly;
    save();
    bool goes_on = true;
    while (goes_on && !is_over()) {
      submit();
      for (TaskResult& result : pool_.collect()) ledger_.receive(std::move(result));
      const size_t known = campaign_.findings.size();
      while (!has_enough_findings()) {
        const auto entered = ledger_.enter_next();
        if (!entered) break;
        if (guidance_) guidance_->learn(*entered);
      }
      campaign_.wall_seconds += clock_.lap();
      // A large state is saved less often, so that saving stays a small part of the work.
      const double pause = std::max(campaign_.findings.size() > known ? 0 : kSaveSeconds, 10 * save_seconds_);
      if (since_save_.seconds() > pause) save();
      goes_on = !run_.on_progress || run_.on_progress(campaign_);
    }
    if (goes_on) campaign_.unfinished = awaits_cases() ? describe_overdue_case() : "";
    save();
    folder_.save_causes(campaign_);
  }

 private:
  bool has_enough_findings() const {
    const bool hazards_count = run_.strict || campaign_.known;
    return run_.max_findings &&
           campaign_.count_new(Verdict::Fail) + (hazards_count ? campaign_.count_new(Verdict::Hazard) : 0) >=
               *run_.max_findings;
  }

  std::string describe_overdue_case() const {
    return fmt::format("case {} was still running {:.0f} s after the time was up", campaign_.next_case,
                       grace_after(*run_.seconds));
  }

  bool is_out_of_time() const { return run_.seconds && campaign_.wall_seconds >= *run_.seconds; }
  bool wants_more() const {
    return (!run_.cases || next_to_submit_ < *run_.cases) && !is_out_of_time() && !has_enough_findings();
  }

  // Past the time, the cases under way matter only if they can change the verdict.
  bool awaits_cases() const {
    if (has_enough_findings() || (is_out_of_time() && campaign_.count_new(Verdict::Fail) > 0)) return false;
    return campaign_.next_case < next_to_submit_;
  }

  bool is_over() const {
    if (run_.seconds && campaign_.wall_seconds >= std::max(*run_.seconds, started_at_) + grace_after(*run_.seconds))
      return true;
    return !wants_more() && !awaits_cases() && !ledger_.awaits_shrinks();
  }

  void submit() {
    for (const Task& task : ledger_.take_shrink_requests()) pool_.submit(task);
    const int64_t horizon = campaign_.next_case + kLookaheadPerJob * run_.jobs * campaign_.shard.count;
    while (wants_more() && pool_.has_room() && next_to_submit_ < horizon) {
      pool_.submit({next_to_submit_, guidance_ ? guidance_->parent_for(next_to_submit_) : std::nullopt});
      next_to_submit_ += campaign_.shard.count;
    }
  }

  // An example changes as it is shrunk.
  void save_reproducers() {
    for (const auto& [id, group] : campaign_.findings) {
      if (reproduced_[id] == group.example) continue;
      reproduced_[id] = group.example;
      save_reproducer(reproducer_path(folder_.finding_path(id)), group.example, engine_, group.finding.summary);
    }
  }

  void save() {
    save_reproducers();
    since_save_.lap();
    folder_.save(campaign_);
    if (guidance_) guidance_->save();
    save_seconds_ = since_save_.lap();
  }

  Campaign& campaign_;
  const CampaignRun& run_;
  const CampaignFolder& folder_;
  const Engine& engine_;
  std::map<std::string, Case> reproduced_;  // by the id of the finding
  Ledger ledger_;
  WorkerPool pool_;
  std::optional<Guidance> guidance_;
  int64_t next_to_submit_;
  double started_at_;
  double save_seconds_ = 0;
  Stopwatch clock_;
  Stopwatch since_save_;
};

}  // namespace

Campaign run_campaign(const CampaignSettings& settings, Shard shard, const CampaignRun& run, CampaignFolder& folder) {
  std::vector<Cause> known = run.known_path.empty() ? std::vector<Cause>() : load_known(run.known_path);
  std::optional<Worker> local(std::in_place, settings, std::move(known));
  folder.lock();
  Campaign campaign{.settings = settings, .shard = shard, .next_case = shard.index};
  if (!folder.has_campaign()) {
    start(campaign, *local);
    if (!run.known_path.empty()) replay_known(campaign, local->triage(), folder);
  } else if (run.resume) {
    campaign = resume(settings, shard, folder);
    check_builds(campaign, *local, folder);
    std::vector<Cause> stored;
    for (const KnownCause& each : campaign.known.value_or(std::vector<KnownCause>())) stored.push_back(each.cause);
    local.emplace(settings, std::move(stored));
  } else {
    throw InputError(fmt::format("{}: holds a campaign already; add --resume to carry on, or name another folder",
                                 folder.path().string()));
  }
  if (run.requirements) campaign.requirements = *run.requirements;
  CampaignLoop(campaign, run, folder, *local).run();
  return campaign;
}

}  // namespace attest
