#pragma once

#include <cstdint>

#include "attest/reference/cases/case.hpp"

namespace attest {

// Changes one thing in a valid case so that its graph breaks one rule of the contract. Only faults that show in the
// graph itself are planted, since an engine cannot see lengths or tables before it runs.
Case break_one_rule(Case spec, uint64_t seed);

}  // namespace attest
