// Runs one case on both sides of a diff, and says what its change amounts to.
#pragma once

#include <memory>
#include <optional>

#include "attest/fuzz/routing/gate/ruling.hpp"
#include "attest/fuzz/routing/record/record.hpp"
#include "attest/fuzz/triage/triage.hpp"

namespace attest::routing {

struct Answers {
  Answer base;
  Answer head;

  Change change() const { return classify(base, head); }
};

// Both sides on one architecture. What cannot be opened or run becomes a reason in a witness, not an error.
// Not for use by two threads at once; a fork is.
class Sides {
 public:
  struct Side {
    std::shared_ptr<const Engine> engine;
    std::unique_ptr<Runner> runner;
    std::string obstacle;  // if there is no runner
  };

  Sides(const EngineSource& base, const EngineSource& head, std::string arch, std::string device, int threads,
        std::vector<Cause> known = {}, const DeviceSettings& device_settings = {});

  // With the same engines and one thread. Needs can_run().
  Sides fork() const;

  const std::string& arch() const { return arch_; }
  bool can_ask() const { return base_.engine && head_.engine; }
  bool can_run() const { return base_.runner && head_.runner; }
  bool runs_in_parallel() const;
  const Engine& base_engine() const { return *base_.engine; }
  const Engine& head_engine() const { return *head_.engine; }
  Answers ask_both(const Problem& problem) const { return {ask(*base_.engine, problem), ask(*head_.engine, problem)}; }

  // An empty outcome for a side that does not serve the case, or cannot run it.
  Outcome run_base(const Problem& problem, const Answer& answer, const Scrutiny& scrutiny) {
    return run(base_, problem, answer, scrutiny);
  }
  Outcome run_head(const Problem& problem, const Answer& answer, const Scrutiny& scrutiny) {
    return run(head_, problem, answer, scrutiny);
  }

  Witness weigh(const Problem& problem, const Answers& answers, const Outcome& base, const Outcome& head,
                const Scrutiny& scrutiny);
  Witness compare(const Problem& problem, const Answers& answers, const Scrutiny& scrutiny);
  Witness without_a_run() const;

  int64_t runs() const { return runs_; }
  void count_runs(int64_t runs) { runs_ += runs; }

 private:
  Outcome run(Side& side, const Problem& problem, const Answer& answer, Scrutiny scrutiny);
  bool goes_astray(Problem problem, const Outcome& base, const Scrutiny& scrutiny);
  std::vector<Finding> uncovered(const Problem& problem, const Outcome& base, const FindingChanges& changes,
                                 const Scrutiny& scrutiny);
  std::vector<Finding> not_known(const Problem& problem, const Outcome& head, const Scrutiny& scrutiny);

  std::string arch_;
  std::string device_;
  DeviceSettings device_settings_;
  Side base_;
  Side head_;
  std::optional<Triage> triage_;  // of head
  int64_t runs_ = 0;
};

}  // namespace attest::routing
