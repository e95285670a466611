// What `check`, `shrink` and `fuzz` print, and the status with which they end.
#pragma once

#include <string>
#include <vector>

#include "attest/fuzz/runner/outcome.hpp"
#include "command.hpp"
#include "reports/shown_finding.hpp"

namespace attest::cli {

struct Results {
  reports::Venue venue;
  Counts counts;
  Seconds seconds;
  double wall_seconds = 0;
  std::vector<reports::ShownFinding> findings;
};

struct Replay {
  std::string script;         // the case's reproducer, if one was saved
  bool is_host_code = false;  // if so, only such a script can run the case on a GPU
  std::string flags;          // each starts with a space
};

// The finding on that case, with the commands that replay it.
reports::ShownFinding show(const Finding& finding, const std::string& case_path, const Case& spec,
                           const reports::Venue& venue, const Replay& replay);

std::string describe(const reports::ShownFinding& shown);
std::string closing_line(const Results& results);
Json results_to_json(const Results& results);

// A new hazard counts only if `hazards_count`. Having judged nothing is never clean.
Exit status_of(const Results& results, bool hazards_count, bool is_complete);

}  // namespace attest::cli
