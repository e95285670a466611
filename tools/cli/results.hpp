// What `check` and `fuzz` print, and the status with which they end.
#pragma once

#include <string>
#include <vector>

#include "attest/fuzz/runner/outcome.hpp"
#include "attest/fuzz/runner/target.hpp"
#include "attest/reference/support/json.hpp"
#include "command.hpp"

namespace attest::cli {

struct ShownFinding {
  Finding finding;
  std::string case_path;
  std::string shape;
  std::string replay;      // the command
  std::string gpu_replay;  // for a finding of the executor
  int64_t cases = 1;
};

struct Results {
  Target target;
  Counts counts;
  Seconds seconds;
  double wall_seconds = 0;
  std::vector<ShownFinding> findings;
};

std::string describe(const ShownFinding& shown);
// Empty unless the executor ran the kernel.
std::string gpu_replay_command(const Finding& finding, const std::string& case_path, Target target,
                               const std::string& flags);
std::string closing_line(const Results& results);
Json results_to_json(const Results& results);

// The status where there is no finding. Having judged nothing is never clean.
Exit status_of_judging(const Counts& counts);

}  // namespace attest::cli
