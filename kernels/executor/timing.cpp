#include "attest/kernels/executor/timing.hpp"

#include <algorithm>
#include <tuple>

#include "attest/kernels/executor/wait_states/passes.hpp"

namespace attest::executor {

void add_timing(Program& program, Arch arch) {
  for (Instruction& instruction : program.instructions) {
    if (instruction.opcode->unit == Unit::Matrix) instruction.slots = passes_of(instruction, arch);
    if (instruction.opcode->name == "s_nop") instruction.slots = 1 + instruction.immediate % 16;
  }
  program.wait_state_faults = find_wait_state_faults(program, arch);
  std::ranges::sort(program.wait_state_faults, {},
                    [](const WaitStateFault& fault) { return std::tuple(fault.found - fault.needed, fault.second); });
}

}  // namespace attest::executor
