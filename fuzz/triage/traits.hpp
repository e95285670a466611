#pragma once

#include <set>
#include <string>

#include "attest/reference/problem.hpp"

namespace attest {

// What is unusual about a problem: its features, and edges such as "no-keys" or "past-4GiB". The traits that survive
// shrinking are what a fault needs, so they tell two faults at one site apart.
using Traits = std::set<std::string>;

Traits traits_of(const Problem& problem);

// Such as "bfloat16 B=2 H=4/1 Sq=3 Skv=65 D=128, bottom-right, right bound 0".
std::string describe(const Problem& problem);

}  // namespace attest
