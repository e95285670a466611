// A code object, shared by every thread. Each kernel is decoded once, when it is first asked for.
#pragma once

#include <memory>
#include <mutex>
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

class LoadedCode : public CodeFile {
 public:
  // Only kernels whose symbols start with `own_symbols` count in the coverage.
  LoadedCode(CodeFile file, std::string_view own_symbols);

  SparseBuffer mapped;  // the bytes of `memory`, for kernels that read their own constants
  uint32_t blocks = 0;

  const Program* find(const std::string& symbol) const;
  std::vector<const Program*> programs() const;  // decodes every kernel
  std::string disassemble(uint32_t address) const;

 private:
  struct Slot {
    std::optional<uint32_t> first_block;
    std::once_flag decoded;
    Program program;
  };

  const Program& program(size_t kernel) const;

  mutable std::vector<Slot> slots_;  // as `kernels`
};

// Cached by hash for the life of the process. `arch` picks the entry of an offload bundle, and may be left out if
// that holds only one architecture. Throws InputError if the file is not a code object.
std::shared_ptr<const LoadedCode> load_code(const CodeObject& code, std::string_view arch = {});

}  // namespace attest::executor
