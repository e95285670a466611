// Runs, traces and shrinks a campaign's cases. A result depends on the settings, the known causes and the task alone.
#pragma once

#include <optional>
#include <string>

#include "attest/fuzz/campaign/campaign.hpp"
#include "attest/kernels/tracing/value_profile.hpp"

namespace attest {

struct Task {
  int64_t index = 0;
  std::optional<Genes> parent;
  std::optional<Sighting> shrink;  // if set, this is to be shrunk, and no case is drawn
};

struct TaskResult {
  Task task;
  Outcome outcome;                                     // its findings stay with the worker
  std::vector<Sighting> sightings;                     // of new causes; after shrinking, the one that was shrunk
  std::vector<std::pair<std::string, Finding>> known;  // a finding for each symptom of a known cause, by id
  std::optional<Case> spec;                            // if it was unjudged, or showed a known cause
  Genes genes{};
  // For guidance.
  Sizes sizes{};
  ValueProfile values;
  std::vector<std::string> edges;

  std::map<std::string, int64_t> redrawn;
  bool is_long = false;  // spans three or more key tiles
};

class Worker {
 public:
  // Throws InputError or Unsupported if the target cannot be opened or leaves nothing to aim at.
  explicit Worker(const CampaignSettings& settings, std::vector<Cause> known = {});

  const Generator& generator() const { return generator_; }
  const Engine& engine() const { return runner_.engine(); }
  Triage& triage() { return triage_; }

  TaskResult perform(const Task& task);
  // The result of a task that took its worker down. It runs no kernel.
  TaskResult abandon(const Task& task, const std::string& reason) const;

 private:
  bool breaks_rule(int64_t index) const;
  void judge(Run run, TaskResult& result);
  void judge_rejection(const Problem& valid, TaskResult& result);
  Sighting shrunk(int64_t index, Sighting sighting);

  CampaignSettings settings_;
  ValueProfiler profiler_;
  Runner runner_;
  Generator generator_;
  Triage triage_;
};

}  // namespace attest
