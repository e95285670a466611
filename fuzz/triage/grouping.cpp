#include "attest/fuzz/triage/grouping.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace attest {

FindingGroup* group_for(std::vector<FindingGroup>& groups, const Finding& finding, const Traits& traits) {
  // This bounds the shrinking, and the state, against an engine that fails in ever new ways.
  constexpr int64_t kMaxGroupsPerFault = 8;
  FindingGroup* last_alike = nullptr;
  int64_t alike = 0;
  for (FindingGroup& group : groups) {
    if (!group.finding.same_fault(finding)) continue;
    if (std::ranges::includes(traits, group.needs)) return &group;
    if (group.known) continue;
    last_alike = &group;
    ++alike;
  }
  return alike >= kMaxGroupsPerFault ? last_alike : nullptr;
}

FindingGroup new_group(const Traits& traits, const TaskResult& shrunk) {
  FindingGroup group{.finding = shrunk.outcome.findings.front(),
                     .shape = shrunk.shape,
                     .first_case = shrunk.task.index,
                     .first_traits = traits};
  std::ranges::set_intersection(traits, shrunk.traits, std::inserter(group.needs, group.needs.end()));
  const Finding& finding = group.finding;
  const std::string identity =
      fmt::format("{} {} {} {}", name_of(finding.verdict), finding.kernel, finding.site, fmt::join(group.needs, ","));
  group.id = fmt::format("{}-{}", name_of(finding.kind), short_hash(identity));
  return group;
}

}  // namespace attest
