#include "attest/fuzz/campaign/campaign.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "attest/reference/support/pattern.hpp"

namespace attest {
namespace {

bool is_fixed(const KnownCause& known, const Campaign& campaign) {
  return known.cause.fixed || (known.example == Replay::Status::Passes && !campaign.findings.contains(known.cause.id));
}

template <class Test>
std::vector<const Cause*> known_where(const Campaign& campaign, const Test& test) {
  std::vector<const Cause*> causes;
  for (size_t index = 0; campaign.known && index < campaign.known->size(); ++index) {
    if (const KnownCause& known = (*campaign.known)[index]; test(known)) causes.push_back(&known.cause);
  }
  return causes;
}

void add_unmet_requirements(const Campaign& campaign, std::vector<std::string>& sentences) {
  const Requirements& requirements = campaign.requirements;
  const auto need_same = [&](std::string_view what, const std::optional<std::string>& wanted, const std::string& used) {
    if (wanted.value_or(used) != used) sentences.push_back(fmt::format("the {} was {}, not {}", what, used, *wanted));
  };
  need_same("device", requirements.device, campaign.settings.target.device);
  need_same("architecture", requirements.arch, campaign.settings.target.arch);

  const auto need_cases = [&](const std::string& name, int64_t judged) {
    if (judged >= requirements.min_cases) return;
    sentences.push_back(fmt::format("{} has {} judged cases, not {}", name, judged, requirements.min_cases));
  };
  for (const std::string& expression : requirements.kernels) {
    const Pattern pattern(expression, "kernels");
    bool matched = false;
    for (const auto& [name, tally] : campaign.kernels) {
      if (!pattern.found_in(name)) continue;
      matched = true;
      need_cases("kernel " + name, tally.counts.judged());
    }
    if (!matched) sentences.push_back(fmt::format("no kernel of the campaign matches {}", expression));
  }
  for (const std::string& name : feature_names(requirements.features)) {
    need_cases("feature " + name, campaign.features.contains(name) ? campaign.features.at(name) : 0);
  }
}

}  // namespace

int64_t Campaign::count_new(Verdict verdict) const {
  return std::ranges::count_if(
      findings, [&](const auto& entry) { return !entry.second.known && entry.second.finding.verdict == verdict; });
}

std::vector<const Cause*> Campaign::fixed() const {
  return known_where(*this, [&](const KnownCause& each) { return is_fixed(each, *this); });
}

std::vector<const Cause*> Campaign::not_tried() const {
  return known_where(*this, [&](const KnownCause& each) {
    return !each.cause.fixed && each.example == Replay::Status::NotTried && !findings.contains(each.cause.id);
  });
}

std::vector<Cause> Campaign::causes() const {
  std::vector<Cause> all;
  for (const KnownCause& each : known.value_or(std::vector<KnownCause>())) {
    all.push_back(each.cause);
    all.back().fixed = is_fixed(each, *this);
  }
  std::map<std::pair<int64_t, std::string>, Cause> added;
  for (const auto& [id, group] : findings) {
    if (group.known) continue;
    added[{group.first_case, id}] =
        group.stated ? *group.stated : cause_of(id, group.traits, group.cases, group.finding, group.example);
  }
  for (auto& [order, cause] : added) all.push_back(std::move(cause));
  return all;
}

std::vector<std::string> unmet(const Campaign& campaign) {
  std::vector<std::string> sentences;
  if (!campaign.unfinished.empty()) sentences.push_back(campaign.unfinished);
  if (campaign.missing_shards > 0) {
    sentences.push_back(fmt::format("{} {} missing from the merge", campaign.missing_shards,
                                    campaign.missing_shards == 1 ? "shard is" : "shards are"));
  }
  add_unmet_requirements(campaign, sentences);
  return sentences;
}

}  // namespace attest
