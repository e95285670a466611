#include "attest/fuzz/campaign/regroup.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "attest/fuzz/campaign/journal.hpp"
#include "attest/fuzz/campaign/worker_pool.hpp"
#include "attest/fuzz/triage/grouping.hpp"
#include "attest/reference/cases/case_json.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/files.hpp"

namespace attest {
namespace {

// A shard's cases with a new fault, in order. Without a journal, each group's first case stands for all of its cases.
class FailingCases {
 public:
  explicit FailingCases(const StoredShard& shard) : shard_(&shard) {
    const Campaign& campaign = shard.campaign;
    if (campaign.journal) journal_.emplace(*campaign.journal, campaign.findings.size(), CampaignFolder(shard.folder));
    advance();
  }

  bool at_end() const { return !entry_; }
  const StoredShard& shard() const { return *shard_; }
  const JournalEntry& entry() const { return *entry_; }
  const FindingGroup& group() const { return shard_->campaign.findings[entry_->group]; }
  int64_t cases() const { return journal_ ? 1 : group().cases; }

  void advance() { entry_ = journal_ ? journal_->next() : next_group(); }

 private:
  std::optional<JournalEntry> next_group() const {
    const std::vector<FindingGroup>& groups = shard_->campaign.findings;
    for (size_t position = entry_ ? entry_->group + 1 : 0; position < groups.size(); ++position) {
      const FindingGroup& group = groups[position];
      if (!group.known) return JournalEntry{group.first_case, position, group.first_traits};
    }
    return std::nullopt;
  }

  const StoredShard* shard_;
  std::optional<JournalReader> journal_;
  std::optional<JournalEntry> entry_;
};

// Opens the engine only when the first case needs it.
class LateShrinker {
 public:
  LateShrinker(CampaignSettings settings, const MergeMeans& means) : settings_(std::move(settings)), means_(means) {
    if (!means.engine.empty()) settings_.target.engine = means.engine;
  }

  // Throws InputError or Unsupported if the engine is out of reach, or the case no longer shows the fault.
  TaskResult shrink(const JournalEntry& entry, const Finding& fault) {
    const TaskResult again = perform({.index = entry.case_number});
    const std::vector<Finding>& findings = again.outcome.findings;
    const auto same = std::ranges::find_if(findings, [&](const Finding& found) { return found.same_fault(fault); });
    if (same == findings.end() || again.traits != entry.traits) throw Unsupported("it does not fail as it did");
    return perform({.index = entry.case_number, .shrink = *same});
  }

 private:
  TaskResult perform(const Task& task) {
    if (means_.engine.empty() && settings_.target.engine.starts_with("exec:")) {
      throw Unsupported("only --engine can start an exec: engine");
    }
    if (!pool_) pool_.emplace(settings_, local_.emplace(settings_), means_.worker_command, 1);
    pool_->submit(task);
    while (true) {
      std::vector<TaskResult> results = pool_->collect();
      if (!results.empty()) return std::move(results.front());
    }
  }

  CampaignSettings settings_;
  const MergeMeans& means_;
  std::optional<Worker> local_;
  std::optional<WorkerPool> pool_;
};

class Regrouper {
 public:
  Regrouper(const CampaignSettings& settings, const MergeMeans& means) : shrinker_(settings, means) {}

  void add_known(const StoredShard& shard) {
    for (const FindingGroup& group : shard.campaign.findings) {
      if (group.known) adopt(shard, group).cases += group.cases;
    }
  }

  void add(const FailingCases& failing) {
    const Campaign& shard = failing.shard().campaign;
    if (!shard.journal && shard.shard.count > 1) note_inexact(failing.shard().folder + " has no journal");
    FindingGroup* group = group_for(result_.groups, failing.group().finding, failing.entry().traits);
    (group != nullptr ? *group : start_group(failing)).cases += failing.cases();
  }

  Regrouping finish() { return std::move(result_); }

 private:
  void note_inexact(std::string cause) {
    if (result_.inexact.empty()) result_.inexact = std::move(cause);
  }

  FindingGroup& start_group(const FailingCases& failing) {
    const JournalEntry& entry = failing.entry();
    if (entry.case_number == failing.group().first_case) return adopt(failing.shard(), failing.group());
    const auto settle_for_shards_group = [&](const std::exception& obstacle) -> FindingGroup& {
      note_inexact(fmt::format("case {} could not be shrunk: {}", entry.case_number, obstacle.what()));
      return adopt(failing.shard(), failing.group());
    };
    try {
      const TaskResult shrunk = shrinker_.shrink(entry, failing.group().finding);
      FindingGroup& group = result_.groups.emplace_back(new_group(entry.traits, shrunk));
      result_.case_texts[group.id] = pretty_json(case_to_json(*shrunk.spec));
      return group;
    } catch (const InputError& error) {
      return settle_for_shards_group(error);
    } catch (const Unsupported& error) {
      return settle_for_shards_group(error);
    }
  }

  // The merge's copy of a shard's group, which starts with no cases.
  FindingGroup& adopt(const StoredShard& shard, const FindingGroup& group) {
    const auto earlier = std::ranges::find(result_.groups, group.id, &FindingGroup::id);
    if (earlier != result_.groups.end()) return *earlier;
    result_.case_texts[group.id] = read_file(CampaignFolder(shard.folder).finding_path(group.id));
    FindingGroup& copy = result_.groups.emplace_back(group);
    copy.cases = 0;
    return copy;
  }

  LateShrinker shrinker_;
  Regrouping result_;
};

}  // namespace

Regrouping regroup(const std::vector<StoredShard>& shards, const MergeMeans& means) {
  Regrouper regrouper(shards.at(0).campaign.settings, means);
  std::vector<FailingCases> sources;
  std::set<std::pair<int64_t, size_t>> upcoming;  // each source's next case, and its position
  const auto queue = [&](size_t source) {
    if (!sources[source].at_end()) upcoming.emplace(sources[source].entry().case_number, source);
  };
  for (const StoredShard& shard : shards) {
    regrouper.add_known(shard);
    sources.emplace_back(shard);
    queue(sources.size() - 1);
  }
  while (!upcoming.empty()) {
    const size_t source = upcoming.extract(upcoming.begin()).value().second;
    regrouper.add(sources[source]);
    sources[source].advance();
    queue(source);
  }
  return regrouper.finish();
}

}  // namespace attest
