// A finding as every report shows it.
#pragma once

#include <string>

#include "attest/fuzz/runner/target.hpp"
#include "attest/fuzz/triage/finding.hpp"

namespace attest::reports {

// What was tested, and where it really ran.
struct Venue {
  Target target;
  std::string library;            // with its version
  bool computes_outputs = false;  // the engine does, on no device of attest's

  bool is_executor() const { return target.device == "cpu" && !computes_outputs; }
};

struct ShownFinding {
  Finding finding;
  std::string case_path;
  std::string shape;
  std::string replay;      // a command
  std::string gpu_replay;  // for a finding of the executor, the command that tries it on hardware
  std::string script;      // the path of the reproducer that this command runs, for host code
  int64_t cases = 1;
  std::string id;  // of its cause
  bool known = false;
  std::string note;                  // the user's
  std::string trigger;               // in words
  std::vector<std::string> kernels;  // all in which its cause has shown
  std::vector<std::string> symptoms;
  size_t instructions = 0;  // how many, if its cause lies in instructions
};

inline constexpr const char* kExecutorNotice = "seen on the executor, not on hardware";

// None of these is escaped.
std::string title_of(const ShownFinding& shown);
std::string describe(const Venue& venue);  // such as "builtin for gfx942 on cpu (the executor)"
std::vector<std::pair<std::string, std::string>> facts_of(const ShownFinding& shown);

}  // namespace attest::reports
