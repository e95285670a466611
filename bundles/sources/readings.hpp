// Places where implementations have read one graph in two ways.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "attest/reference/cases/case.hpp"

namespace attest {

struct DisputedReading {
  std::string field;
  std::string ours;           // what attest takes the graph to mean
  std::string theirs;         // what others have taken it to mean
  std::string edit_for_ours;  // the edit after which the graph has that meaning
  std::string edit_for_theirs;
  std::function<void(Attributes&)> apply_theirs;
};

// Only those that can change the result. Throws InvalidGraph, but not for a left_bound of 0, which is one of them.
std::vector<DisputedReading> disputed_readings(const Case& spec);

// The other side of them all at once.
DisputedReading all_together(const std::vector<DisputedReading>& readings);

}  // namespace attest
