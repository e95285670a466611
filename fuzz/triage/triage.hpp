// What is wrong here that was not known before? `check`, campaigns and the gate all ask this.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "attest/fuzz/runner/runner.hpp"
#include "attest/fuzz/triage/cause.hpp"
#include "attest/fuzz/triage/removal.hpp"
#include "attest/reference/support/pattern.hpp"

namespace attest {

// A case, and how it fared.
struct Run {
  Problem problem;
  Outcome outcome;
};

// Findings that no known cause explains.
struct Unexplained {
  Run run;  // the case itself, or a changed one that still fails
  std::vector<Finding> findings;
  std::vector<std::string> removed;  // the causes whose triggers were taken out of that case
};

struct Explanation {
  std::vector<std::pair<std::string, Finding>> known;  // with the id of the cause
  std::vector<Unexplained> unexplained;
};

// What a cause's example shows today.
struct Replay {
  enum class Status { NotTried, Shows, Passes };

  Status status = Status::NotTried;
  std::optional<Finding> finding;  // if it shows as the cause says
};

// Not for use by two threads at once.
class Triage {
 public:
  Triage(std::vector<Cause> causes, Runner& runner, std::string arch);

  // As given, but one that was pinned to no build has taken on the build in which its example shows.
  std::vector<Cause> causes() const;

  const Cause* find(const std::string& id) const;  // null if there is none

  // Runs the example, the first time that it is asked.
  const Replay& replay(size_t cause);

  // A cause explains a finding only if removing its trigger cures it on that kernel. `from_recipes` is false if the
  // case ran on stored inputs.
  Explanation explain(const Run& run, const Scrutiny& scrutiny, bool from_recipes = true);

  // The cause that holds a finding to be known with no further run.
  std::optional<std::string> known_as(const Finding& finding, const Problem* problem, const Outcome& outcome);

  // Admits a changed case only if it meets no trigger, of a cause for these kernels, that `problem` does not meet.
  Admission keeping_out_triggers(const Problem& problem, const std::vector<RoutedKernel>& kernels) const;

 private:
  struct Entry {
    Cause cause;
    std::unique_ptr<Pattern> kernels;
    std::optional<Replay> replay;
    bool knows_unhashed = false;  // the engine gives no hash, and the example shows exactly what it showed
  };

  Replay run_example(Entry& entry);
  std::set<size_t> triggered_by(const Problem& problem, const std::vector<RoutedKernel>& kernels) const;
  bool fits(size_t cause, const Finding& finding, const Outcome& outcome);
  std::optional<Run> cure(const Run& run, const std::vector<size_t>& causes, const Scrutiny& scrutiny);
  bool can_be_edited(const Run& run, const Scrutiny& scrutiny, bool from_recipes);

  std::vector<Entry> entries_;
  Runner& runner_;
  std::string arch_;
};

}  // namespace attest
