// What the threads of a launch saw, and how it becomes what one thread would have seen.
#pragma once

#include <cstdint>
#include <vector>

#include "attest/kernels/device.hpp"

namespace attest::executor {

// A diagnostic with the place of its workgroup in the launch's order.
struct Observation {
  uint64_t order = 0;
  Diagnostic diagnostic;
};

// Of each kind at each instruction, the one with the least margin or else the first. Those with a margin lead, the
// tightest first. Observations of one workgroup must be in the order in which they were made.
std::vector<Diagnostic> distil(std::vector<Observation> observations);

}  // namespace attest::executor
