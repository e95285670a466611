// Enters results into a campaign strictly in the order of their case numbers, whatever order they arrive in. The
// campaign is therefore the same for any number of workers, and a saved one resumes exactly.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "attest/fuzz/campaign/campaign_folder.hpp"
#include "attest/fuzz/campaign/worker.hpp"

namespace attest {

class Ledger {
 public:
  Ledger(Campaign& campaign, const CampaignFolder& folder);

  void receive(TaskResult result);

  // Enters the next case, if it has come. Returns its result.
  std::optional<TaskResult> enter_next();

  // The shrinks that have become necessary since the last call.
  std::vector<Task> take_shrink_requests() { return std::exchange(requests_, {}); }
  bool awaits_shrinks() const { return shrinks_awaited_ > 0; }

 private:
  std::string id_for(const Sighting& sighting) const;
  void request_shrink(const FindingGroup& group);
  void add_findings(const TaskResult& result);
  void tally_kernels(const TaskResult& result);
  void tally(const TaskResult& result);

  Campaign& campaign_;
  const CampaignFolder& folder_;
  std::set<std::string> known_ids_;
  std::map<int64_t, TaskResult> pending_;
  std::vector<Task> requests_;
  int64_t shrinks_awaited_ = 0;
};

// Notes that a kernel was seen with this build too.
void add_build(std::optional<KernelBuild>& build, const KernelBuild& seen);

}  // namespace attest
