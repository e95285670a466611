#include "attest/fuzz/campaign/ledger.hpp"

#include <algorithm>

#include "attest/fuzz/triage/grouping.hpp"
#include "attest/reference/cases/case_json.hpp"

namespace attest {
namespace {

// This bounds the state of a campaign against an engine that declines in ever new ways.
constexpr size_t kMaxCauses = 200;
constexpr const char* kOtherCauses = "others";

// True if the cause is new. Past the limit, new causes are counted together.
bool count_cause(std::map<std::string, CauseTally>& causes, std::string& key, const TaskResult& result) {
  if (causes.size() >= kMaxCauses && !causes.contains(key)) key = kOtherCauses;
  const auto [entry, is_new] = causes.try_emplace(key, CauseTally{0, result.task.index, result.outcome.reason});
  ++entry->second.cases;
  return is_new;
}

}  // namespace

Ledger::Ledger(Campaign& campaign, const CampaignFolder& folder) : campaign_(campaign), folder_(folder) {
  if (campaign.journal) journal_.emplace(*campaign.journal, folder);
}

void Ledger::save() {
  if (journal_) journal_->flush();
  folder_.save(campaign_);
}

void Ledger::receive(TaskResult result) {
  const int64_t index = result.task.index;
  if (!result.task.shrink) {
    pending_[index].result = std::move(result);
    return;
  }
  // A shrink that was started ahead of time may have turned out needless.
  const auto found = pending_.find(index);
  if (found == pending_.end()) return;
  for (auto& [position, shrunk] : found->second.shrinks) {
    if (found->second.result.outcome.findings[position].same_fault(*result.task.shrink)) shrunk = result;
  }
}

bool Ledger::has_group(const Finding& finding, const Traits& traits) const {
  return group_for(campaign_.findings, finding, traits) != nullptr;
}

bool Ledger::is_being_shrunk(const Finding& finding) const {
  for (const auto& [index, pending] : pending_) {
    for (const auto& [position, shrunk] : pending.shrinks) {
      if (pending.result.outcome.findings[position].same_fault(finding)) return true;
    }
  }
  return false;
}

std::vector<Task> Ledger::take_shrink_requests() {
  std::vector<Task> requests;
  for (auto& [index, pending] : pending_) {
    const std::vector<Finding>& findings = pending.result.outcome.findings;
    for (size_t position = 0; position < findings.size(); ++position) {
      const Finding& finding = findings[position];
      if (pending.shrinks.contains(position) || has_group(finding, pending.result.traits)) continue;
      // A later case is shrunk early only if it is the first of its fault; the shrink under way may explain it.
      if (index != campaign_.next_case && is_being_shrunk(finding)) continue;
      pending.shrinks.try_emplace(position);
      requests.push_back({index, pending.result.task.parent, finding});
    }
  }
  return requests;
}

std::optional<TaskResult> Ledger::enter_next() {
  const auto found = pending_.find(campaign_.next_case);
  if (found == pending_.end()) return std::nullopt;
  Pending& pending = found->second;
  const std::vector<Finding>& findings = pending.result.outcome.findings;
  const Traits& traits = pending.result.traits;
  for (size_t position = 0; position < findings.size(); ++position) {
    const bool is_shrunk = pending.shrinks.contains(position) && pending.shrinks[position];
    if (!is_shrunk && !has_group(findings[position], traits)) return std::nullopt;
  }

  for (size_t position = 0; position < findings.size(); ++position) {
    FindingGroup* group = group_for(campaign_.findings, findings[position], traits);
    if (group == nullptr) group = &add_group(traits, *pending.shrinks[position]);
    ++group->cases;
    if (journal_ && !group->known) {
      journal_->add({campaign_.next_case, static_cast<size_t>(group - campaign_.findings.data()), traits});
    }
  }
  tally(pending.result);
  campaign_.next_case += campaign_.shard.count;
  return std::move(pending_.extract(found).mapped().result);
}

FindingGroup& Ledger::add_group(const Traits& traits, const TaskResult& shrunk) {
  FindingGroup group = new_group(traits, shrunk);
  save_case(folder_.finding_path(group.id), *shrunk.spec);
  return campaign_.findings.emplace_back(std::move(group));
}

void Ledger::add_unjudged(const TaskResult& result) {
  std::string id = short_hash(result.outcome.reason);
  if (count_cause(campaign_.unjudged, id, result)) save_case(folder_.unjudged_path(id), *result.spec);
}

void Ledger::tally(const TaskResult& result) {
  const Outcome& outcome = result.outcome;
  ++campaign_.counts[outcome.verdict];
  campaign_.seconds += outcome.seconds;
  for (const std::string& name : outcome.kernels) {
    KernelTally& kernel = campaign_.kernels[name];
    ++kernel.counts[outcome.verdict];
    if (outcome.verdict == Verdict::Pass) kernel.worst_ratio = std::max(kernel.worst_ratio, outcome.worst_ratio);
  }
  for (const auto& [name, blocks] : outcome.coverage) add_coverage(campaign_.kernels[name].coverage, blocks);

  if (std::string cause = outcome.cause; outcome.verdict == Verdict::Declined)
    count_cause(campaign_.declines, cause, result);
  if (outcome.verdict == Verdict::Unjudged) add_unjudged(result);
  if (!is_judged(outcome.verdict)) return;
  campaign_.long_cases += result.is_long ? 1 : 0;
  for (const std::string& name : feature_names(outcome.features)) ++campaign_.features[name];
  if (outcome.verdict == Verdict::Pass)
    ++campaign_.closeness[static_cast<size_t>(std::min(outcome.worst_ratio * 10, 9.0))];
}

}  // namespace attest
