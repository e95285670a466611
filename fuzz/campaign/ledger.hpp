#pragma once

#include <map>
#include <vector>

#include "attest/fuzz/campaign/campaign_folder.hpp"
#include "attest/fuzz/campaign/journal.hpp"
#include "attest/fuzz/campaign/worker.hpp"

namespace attest {

// Enters results into a campaign strictly in the order of their case numbers, whatever order they arrive in. The
// campaign is therefore the same for any number of workers, and a saved one resumes exactly.
class Ledger {
 public:
  Ledger(Campaign& campaign, const CampaignFolder& folder);

  void receive(TaskResult result);

  // The shrinks that have become necessary since the last call.
  std::vector<Task> take_shrink_requests();

  // Enters the next case, if it and its shrinks have come. Returns its result.
  std::optional<TaskResult> enter_next();

  void save();

 private:
  struct Pending {
    TaskResult result;
    std::map<size_t, std::optional<TaskResult>> shrinks;  // by finding; empty while it is being shrunk
  };

  bool has_group(const Finding& finding, const Traits& traits) const;
  bool is_being_shrunk(const Finding& finding) const;
  FindingGroup& add_group(const Traits& traits, const TaskResult& shrunk);
  void add_unjudged(const TaskResult& result);
  void tally(const TaskResult& result);

  Campaign& campaign_;
  const CampaignFolder& folder_;
  std::optional<JournalWriter> journal_;
  std::map<int64_t, Pending> pending_;
};

}  // namespace attest
