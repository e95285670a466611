// The findings of a merge. Which cases a campaign shrinks depends on the groups that it has already seen, so the
// shards' groups cannot simply be added up: their failing cases are grouped afresh, in order.
#pragma once

#include <string>
#include <vector>

#include "attest/fuzz/campaign/campaign.hpp"

namespace attest {

struct StoredShard {
  std::string folder;
  Campaign campaign;
};

// How to shrink a case that one run would have shrunk, but its shard did not.
struct MergeMeans {
  std::string engine;                       // empty: the campaign's own, unless that is an exec: command
  std::vector<std::string> worker_command;  // empty: in this process
};

struct Regrouping {
  std::vector<FindingGroup> groups;
  std::map<std::string, std::string> case_texts;  // of the shrunk cases' files, by group id
  std::string inexact;                            // if not empty, why the groups may differ from those of one run
};

Regrouping regroup(const std::vector<StoredShard>& shards, const MergeMeans& means);

}  // namespace attest
