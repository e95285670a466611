// From the text that LLVM prints to an instruction that can run.
#pragma once

#include <map>
#include <stdexcept>
#include <vector>

#include "attest/kernels/executor/code_file.hpp"
#include "attest/kernels/executor/disassembler.hpp"
#include "attest/kernels/executor/instruction.hpp"

namespace attest::executor {

// Names the opcode, operand or modifier that the executor lacks.
class NotModelled : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class Decoder {
 public:
  // Constants are appended to `constants`, two dwords each.
  Decoder(const KernelInfo& kernel, std::vector<uint32_t>& constants) : kernel_(kernel), constants_(constants) {}

  // Every word of the text is understood, or this throws NotModelled.
  Instruction decode(const Disassembly& disassembly);

 private:
  void read_operands(const Statement& statement, Instruction& instruction);
  Operand read_source(std::string_view text, int position, Instruction& instruction);
  Operand read_register(std::string_view text) const;
  Operand constant(uint64_t value);

  const KernelInfo& kernel_;
  std::vector<uint32_t>& constants_;
  std::map<uint64_t, uint16_t> constant_positions_;
};

}  // namespace attest::executor
