// What a change amounts to, and the run that shows it.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "attest/fuzz/triage/finding.hpp"
#include "attest/reference/cases/case.hpp"

namespace attest::routing {

// From the least to the most serious. Where witnesses differ, the most serious stands.
enum class Ruling { Harmless, Verified, StillWrong, Fix, Unjudged, Looser, Unverified, Regression };

inline constexpr auto kRulingNames = std::to_array<std::string_view>(
    {"harmless", "verified", "still-wrong", "fix", "unjudged", "looser", "unverified", "regression"});

inline std::string_view name_of(Ruling ruling) { return kRulingNames.at(static_cast<size_t>(ruling)); }

enum class Standing { NotServed, Right, Wrong, NotRun };

struct SideResult {
  Standing standing = Standing::NotServed;
  std::string summary;  // the finding, the decline, or why nothing ran
  std::string detail;
  std::string source;  // as in Finding
};

struct Witness {
  Ruling ruling = Ruling::Harmless;
  SideResult base;
  SideResult head;
  std::optional<Case> spec;
  std::vector<Finding> added;   // what head shows and base does not
  std::vector<Finding> astray;  // the same, where base uses a wrong address, so that one case proves nothing
  bool mends_output = false;    // base gets an output or an access wrong that head does not
  bool sampled = false;
  bool outputs_differ = false;  // in any bit
  bool obscured = false;        // base is wrong in an output that head gets wrong too
};

}  // namespace attest::routing
