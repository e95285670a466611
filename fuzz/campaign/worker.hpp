// Runs and shrinks a campaign's cases. A result depends on the settings and the task alone.
#pragma once

#include <optional>
#include <string>

#include "attest/fuzz/campaign/campaign.hpp"
#include "attest/fuzz/runner/runner.hpp"

namespace attest {

struct Task {
  int64_t index = 0;
  std::optional<Genes> parent;
  std::optional<Finding> shrink;  // if set, shrink the case while it shows this
};

struct TaskResult {
  Task task;
  Outcome outcome;  // after shrinking, its one finding is the task's as the small case shows it
  Traits traits;
  Genes genes{};
  bool is_long = false;  // spans three or more key tiles
  std::string shape;
  std::optional<Case> spec;  // of a shrunk or unjudged case
};

class Worker {
 public:
  // Throws InputError or Unsupported if the target cannot be opened or leaves nothing to aim at.
  explicit Worker(const CampaignSettings& settings);

  const Generator& generator() const { return generator_; }
  Runner& runner() { return runner_; }

  TaskResult perform(const Task& task);

  // The result of a task that took its worker down. It runs no kernel.
  TaskResult abandon(const Task& task, const std::string& reason) const;

 private:
  bool breaks_rule(int64_t index) const;
  Scrutiny scrutiny_of(int64_t index, const Blueprint& blueprint) const;
  TaskResult describe_task(const Task& task, const Draw& draw) const;
  TaskResult shrink_task(const Task& task, Draw draw);

  CampaignSettings settings_;
  Runner runner_;
  Generator generator_;
};

}  // namespace attest
