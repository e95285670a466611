// A code object, decoded once and shared by every thread.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "attest/kernels/executor/code_file.hpp"
#include "attest/kernels/executor/instruction.hpp"
#include "attest/kernels/executor/wait_states/scan.hpp"
#include "attest/kernels/launch.hpp"

namespace attest::executor {

// One kernel with the functions that it may call.
struct Program {
  KernelInfo kernel;
  std::vector<Instruction> instructions;  // by address
  std::vector<uint32_t> constants;
  std::vector<std::string> unmodelled;  // what each instruction that cannot run lacks
  uint32_t blocks = 0;                  // reachable ones; all other code has block number `blocks`
  std::optional<uint32_t> first_block;  // in the code object's coverage, if it counts there
  bool has_global_atomics = false;
  std::vector<WaitStateFault> wait_state_faults;  // the one that lacks most comes first

  const Instruction* find(uint64_t address) const;
};

struct LoadedCode {
  std::string arch;
  std::string memory;
  SparseBuffer mapped;  // the same bytes, for kernels that read their own constants
  std::vector<Program> programs;
  uint32_t blocks = 0;

  const Program* find(const std::string& symbol) const;
  std::string disassemble(uint32_t address) const;
};

// Cached by hash for the life of the process. Throws InputError if the file is not a code object.
std::shared_ptr<const LoadedCode> load_code(const CodeObject& code);

}  // namespace attest::executor
