#include "attest/kernels/scan.hpp"

#include "attest/reference/support/error.hpp"

#ifdef ATTEST_HAS_EXECUTOR
#include <set>

#include "attest/kernels/executor/wait_states/diagnosis.hpp"
#endif

namespace attest {

#ifdef ATTEST_HAS_EXECUTOR
std::vector<Diagnostic> scan_code(const CodeObject& code, std::string_view arch) {
  const auto loaded = executor::load_code(code, arch);
  if (find_architecture(loaded->arch) == nullptr)
    throw InputError("only code for " + architecture_names() + " is known");
  if (!arch.empty() && loaded->arch != arch)
    throw InputError("it is for " + loaded->arch + ", not " + std::string(arch));
  if (loaded->kernels.empty()) throw InputError("it holds no kernel");
  std::vector<Diagnostic> diagnostics;
  std::set<uint32_t> reported;  // kernels share the functions that they call
  std::set<std::string> lacks;
  for (const executor::Program* program : loaded->programs()) {
    for (const executor::WaitStateFault& fault : program->wait_state_faults) {
      if (!reported.insert(program->instructions[fault.second].address).second) continue;
      diagnostics.push_back(executor::diagnose(fault, *program, *loaded, code.name));
    }
    for (const executor::Instruction& instruction : program->instructions) {
      if (instruction.opcode->name.empty() && instruction.block < program->blocks) {
        lacks.insert(program->unmodelled[instruction.immediate]);
      }
    }
  }
  for (const std::string& lack : lacks) {
    diagnostics.push_back(
        {.verdict = Verdict::Unjudged, .message = "the executor does not model " + lack, .kernel = code.name});
  }
  return diagnostics;
}
#else
std::vector<Diagnostic> scan_code(const CodeObject& /*code*/, std::string_view /*arch*/) {
  throw Unsupported("a scan needs the executor, which this build lacks");
}
#endif

}  // namespace attest
