// LLVM's disassembler, and the grammar of what it prints.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace attest::executor {

struct Disassembly {
  std::string text;
  uint32_t size = 4;
  uint32_t first_word = 0;
  bool valid = false;
};

// Not for use by two threads at once.
class Disassembler {
 public:
  explicit Disassembler(const std::string& arch);
  // `memory` must hold at least four bytes at `address`.
  Disassembly at(std::string_view memory, uint32_t address) const;

 private:
  Disassembly ask_llvm(std::string_view memory, uint32_t address) const;

  std::unique_ptr<void, void (*)(void*)> context_;
  // By their four or eight bytes. A library's kernels share most of their instructions, and LLVM is slow.
  mutable std::unordered_map<uint32_t, Disassembly> short_ones_;
  mutable std::unordered_map<uint64_t, Disassembly> long_ones_;
};

// "mnemonic operand, operand modifier modifier:value", as views of the text.
struct Statement {
  std::string_view mnemonic;
  std::vector<std::string_view> operands;
  std::vector<std::string_view> modifiers;
};

Statement split_statement(std::string_view text);

}  // namespace attest::executor
