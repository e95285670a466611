#include "attest/fuzz/campaign/ledger.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "attest/reference/case_json.hpp"
#include "attest/reference/hash.hpp"

namespace attest {
namespace {

// These bound the shrinking and the state of a campaign against an engine that fails in ever new ways.
constexpr int64_t kMaxGroupsPerFault = 8;
constexpr size_t kMaxCauses = 200;
constexpr const char* kOtherCauses = "others";

std::string short_hash(const std::string& text) { return Hasher().add(text).hex().substr(0, 8); }

// True if the cause is new. Past the limit, new causes are counted together.
bool count_cause(std::map<std::string, CauseTally>& causes, std::string& key, const TaskResult& result) {
  if (causes.size() >= kMaxCauses && !causes.contains(key)) key = kOtherCauses;
  const auto [entry, is_new] = causes.try_emplace(key, CauseTally{0, result.task.index, result.outcome.reason});
  ++entry->second.cases;
  return is_new;
}

}  // namespace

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

FindingGroup* Ledger::group_for(const Finding& finding, const Traits& traits) {
  FindingGroup* last_alike = nullptr;
  int64_t alike = 0;
  for (FindingGroup& group : campaign_.findings) {
    if (group.explains(finding, traits)) return &group;
    if (group.known || !group.finding.same_fault(finding)) continue;
    last_alike = &group;
    ++alike;
  }
  return alike >= kMaxGroupsPerFault ? last_alike : nullptr;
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
      if (pending.shrinks.contains(position) || group_for(finding, pending.result.traits) != nullptr) continue;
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
    if (!is_shrunk && group_for(findings[position], traits) == nullptr) return std::nullopt;
  }

  for (size_t position = 0; position < findings.size(); ++position) {
    if (FindingGroup* group = group_for(findings[position], traits)) {
      ++group->cases;
    } else {
      add_group(pending.result, *pending.shrinks[position]);
    }
  }
  tally(pending.result);
  campaign_.next_case += campaign_.shard.count;
  return std::move(pending_.extract(found).mapped().result);
}

void Ledger::add_group(const TaskResult& original, const TaskResult& shrunk) {
  FindingGroup group{.finding = shrunk.outcome.findings.front(),
                     .shape = shrunk.shape,
                     .first_case = original.task.index,
                     .first_traits = original.traits,
                     .cases = 1};
  std::set_intersection(original.traits.begin(), original.traits.end(), shrunk.traits.begin(), shrunk.traits.end(),
                        std::inserter(group.needs, group.needs.end()));
  const Finding& finding = group.finding;
  const std::string identity =
      fmt::format("{} {} {} {}", name_of(finding.verdict), finding.kernel, finding.site, fmt::join(group.needs, ","));
  group.id = fmt::format("{}-{}", name_of(finding.kind), short_hash(identity));
  save_case(folder_.finding_path(group.id), *shrunk.spec);
  campaign_.findings.push_back(std::move(group));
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
