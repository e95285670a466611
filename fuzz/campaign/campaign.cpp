#include "attest/fuzz/campaign/campaign.hpp"

#include <algorithm>

#include "attest/reference/support/hash.hpp"

namespace attest {

std::string short_hash(const std::string& text) { return Hasher().add(text).hex().substr(0, 8); }

int64_t Campaign::count_new(Verdict verdict) const {
  return std::count_if(findings.begin(), findings.end(),
                       [&](const FindingGroup& group) { return !group.known && group.finding.verdict == verdict; });
}

bool add_coverage(std::vector<bool>& total, const std::vector<bool>& added) {
  total.resize(std::max(total.size(), added.size()));
  bool grew = false;
  for (size_t block = 0; block < added.size(); ++block) {
    grew = grew || (added[block] && !total[block]);
    total[block] = total[block] || added[block];
  }
  return grew;
}

}  // namespace attest
