// What `check` and `fuzz` print, and the status with which they end.
#pragma once

#include <string>
#include <vector>

#include "attest/fuzz/runner/outcome.hpp"
#include "attest/fuzz/runner/target.hpp"
#include "attest/reference/json.hpp"
#include "command.hpp"

namespace attest::cli {

struct ShownFinding {
  Finding finding;
  std::string case_path;
  std::string shape;
  std::string replay;  // the command
  int64_t cases = 1;
};

struct Results {
  Target target;
  Counts counts;
  Seconds seconds;
  double wall_seconds = 0;
  std::vector<ShownFinding> findings;
};

std::string describe(const ShownFinding& shown, const Target& target);
std::string closing_line(const Results& results);
Json results_to_json(const Results& results);

// The status where there is no finding. Having judged nothing is never clean.
Exit status_of_judging(const Counts& counts);

}  // namespace attest::cli
