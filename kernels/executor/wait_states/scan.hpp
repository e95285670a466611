// Finds instructions that follow another too closely, where the hardware has no interlock and needs s_nop.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "attest/kernels/architecture.hpp"

namespace attest::executor {

struct Program;

struct WaitStateFault {
  uint32_t first;  // positions in Program::instructions
  uint32_t second;
  int found;  // wait states between the two, on the shortest path
  int needed;
  std::string_view rule;  // such as "a VALU result read by an MFMA"
};

// By address, and for each second instruction only the fault that lacks most. The program's branches must be resolved
// and its blocks numbered.
std::vector<WaitStateFault> find_wait_state_faults(const Program& program, Arch arch);

}  // namespace attest::executor
