#include "attest/fuzz/campaign/ledger.hpp"

#include <algorithm>

#include "attest/reference/cases/case_json.hpp"
#include "attest/reference/support/hash.hpp"

namespace attest {
namespace {

// These bound the state of a campaign against an engine that answers in ever new ways.
constexpr size_t kMaxReasons = 200;
constexpr size_t kMaxKernels = 50'000;
constexpr const char* kOthers = "others";

template <class Tally>
std::string key_within(const std::map<std::string, Tally>& tallies, size_t limit, const std::string& key) {
  return tallies.size() < limit || tallies.contains(key) ? key : kOthers;
}

// Returns the key if the reason is new.
std::optional<std::string> count_reason(std::map<std::string, ReasonTally>& reasons, const std::string& key,
                                        const TaskResult& result) {
  const auto [entry, is_new] = reasons.try_emplace(key_within(reasons, kMaxReasons, key),
                                                   ReasonTally{0, result.task.index, result.outcome.reason});
  ++entry->second.cases;
  return is_new ? std::optional(entry->first) : std::nullopt;
}

void count(Counts& counts, const Outcome& outcome) {
  ++(outcome.is_vacuous() ? counts.vacuous : counts[outcome.verdict]);
}

// "any.head_offset" gives "head-offset".
std::string name_for(const Sighting& sighting) {
  const std::string& edge = sighting.traits.edge;
  std::string name =
      edge.empty() ? symptom_of({.kind = sighting.finding.kind}) : edge.substr(edge.starts_with("any.") ? 4 : 0);
  for (char& letter : name) letter = std::isalnum(letter) != 0 ? static_cast<char>(std::tolower(letter)) : '-';
  return name;
}

}  // namespace

void add_build(std::optional<KernelBuild>& build, const KernelBuild& seen) {
  const bool varies = seen.varies || (build && (build->varies || build->hash != seen.hash));
  if (!build || seen.first_case < build->first_case) build = seen;
  build->varies = varies;
}

Ledger::Ledger(Campaign& campaign, const CampaignFolder& folder) : campaign_(campaign), folder_(folder) {
  for (const KnownCause& known : campaign.known.value_or(std::vector<KnownCause>())) known_ids_.insert(known.cause.id);
  for (const auto& [id, group] : campaign.findings) {
    if (group.needs_shrinking) request_shrink(group);
  }
}

// A cause that is known, but not in this kernel or with this symptom, is new under another id.
std::string Ledger::id_for(const Sighting& sighting) const {
  for (std::string text = sighting.traits.signature;; text += '+') {
    std::string id = name_for(sighting) + "-" + short_hash(text);
    if (!known_ids_.contains(id)) return id;
  }
}

void Ledger::request_shrink(const FindingGroup& group) {
  requests_.push_back({group.first_case, std::nullopt, Sighting{group.traits, group.finding, group.example}});
  ++shrinks_awaited_;
}

void Ledger::receive(TaskResult result) {
  if (!result.task.shrink) {
    pending_[result.task.index] = std::move(result);
    return;
  }
  FindingGroup& group = campaign_.findings.at(id_for(*result.task.shrink));
  group.finding = std::move(result.sightings.front().finding);
  group.example = std::move(result.sightings.front().spec);
  group.needs_shrinking = false;
  folder_.save_example(group);
  --shrinks_awaited_;
}

std::optional<TaskResult> Ledger::enter_next() {
  auto node = pending_.extract(campaign_.next_case);
  if (node.empty()) return std::nullopt;
  add_findings(node.mapped());
  tally(node.mapped());
  campaign_.next_case += campaign_.shard.count;
  return std::move(node.mapped());
}

void Ledger::add_findings(const TaskResult& result) {
  std::set<std::string> shown;
  const auto add = [&](const FindingGroup& group) -> FindingGroup& {
    shown.insert(group.id);
    const auto [entry, is_new] = campaign_.findings.try_emplace(group.id, group);
    if (is_new) folder_.save_example(entry->second);
    if (is_new && entry->second.needs_shrinking) request_shrink(entry->second);
    return entry->second;
  };
  for (const auto& [id, finding] : result.known) {
    add({id, finding, *result.spec, result.task.index, 0, true})
        .traits.add({.symptoms = {symptom_of(finding)}, .kernels = {finding.kernel}});
  }
  for (const Sighting& seen : result.sightings) {
    add({id_for(seen), seen.finding, seen.spec, result.task.index, 0, false, true, seen.traits})
        .traits.add(seen.traits);
  }
  for (const std::string& id : shown) ++campaign_.findings.at(id).cases;
}

void Ledger::tally_kernels(const TaskResult& result) {
  const Outcome& outcome = result.outcome;
  for (const RoutedKernel& routed : outcome.kernels) {
    const std::string name = key_within(campaign_.kernels, kMaxKernels, routed.name);
    KernelTally& kernel = campaign_.kernels[name];
    count(kernel.counts, outcome);
    if (outcome.verdict == Verdict::Pass) kernel.worst_ratio = std::max(kernel.worst_ratio, outcome.worst_ratio);
    if (name == routed.name) add_build(kernel.build, {routed.hash, result.task.index, result.task.parent});
  }
  for (const auto& [name, blocks] : outcome.checked.coverage) {
    add_coverage(campaign_.kernels[key_within(campaign_.kernels, kMaxKernels, name)].coverage, blocks);
  }
}

void Ledger::tally(const TaskResult& result) {
  const Outcome& outcome = result.outcome;
  count(campaign_.counts, outcome);
  campaign_.seconds += outcome.seconds;
  tally_kernels(result);
  for (const auto& [cause, graphs] : result.redrawn) {
    campaign_.redrawn[key_within(campaign_.redrawn, kMaxReasons, cause)] += graphs;
  }
  if (outcome.verdict == Verdict::Declined) count_reason(campaign_.declines, outcome.cause, result);
  if (outcome.verdict == Verdict::Unjudged && !outcome.is_vacuous()) {
    const auto id = count_reason(campaign_.unjudged, short_hash(outcome.reason), result);
    if (id) save_case(folder_.unjudged_path(*id), *result.spec);
  }
  if (!is_judged(outcome.verdict)) return;
  campaign_.long_cases += result.is_long ? 1 : 0;
  campaign_.sampled_cases += outcome.checked.sampled ? 1 : 0;
  for (const std::string& name : feature_names(outcome.features)) ++campaign_.features[name];
  if (outcome.verdict == Verdict::Pass) {
    ++campaign_.closeness[static_cast<size_t>(std::min(outcome.worst_ratio * 10, 9.0))];
  }
}

}  // namespace attest
