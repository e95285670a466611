#include "attest/kernels/executor/wait_states/diagnosis.hpp"

#include <fmt/format.h>

namespace attest::executor {

Diagnostic diagnose(const WaitStateFault& fault, const Program& program, const LoadedCode& code,
                    const std::string& kernel) {
  const uint32_t first = program.instructions[fault.first].address;
  const uint32_t second = program.instructions[fault.second].address;
  return {.verdict = Verdict::Hazard,
          .kind = FaultKind::WaitState,
          .message = fmt::format("{}: {} wait states are needed, and there are {} since {:#x}: {}", fault.rule,
                                 fault.needed, fault.found, first, code.disassemble(first)),
          .kernel = kernel,
          .address = second,
          .instruction = code.disassemble(second),
          .other_address = first,
          .margin = fault.found - fault.needed};
}

}  // namespace attest::executor
