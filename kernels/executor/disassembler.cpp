#include "attest/kernels/executor/disassembler.hpp"

#include <fmt/format.h>
#include <llvm-c/Disassembler.h>
#include <llvm-c/Target.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <mutex>

#include "attest/reference/support/error.hpp"

namespace attest::executor {
namespace {

void* create_context(const std::string& arch) {
  static std::once_flag registered;
  std::call_once(registered, [] {
    LLVMInitializeAMDGPUTargetInfo();
    LLVMInitializeAMDGPUTargetMC();
    LLVMInitializeAMDGPUDisassembler();
  });
  void* context = LLVMCreateDisasmCPU("amdgcn-amd-amdhsa", arch.c_str(), nullptr, 0, nullptr, nullptr);
  if (context == nullptr) throw Unsupported("this LLVM cannot disassemble " + arch);
  return context;
}

constexpr size_t kMostRemembered = size_t{1} << 17;

// LLVM tries the longer forms first, so such bytes mean something else if other bytes follow.
bool may_begin_longer_form(const Disassembly& found) {
  constexpr uint32_t kSdwaSource = 0xF9;
  constexpr uint32_t kDppSource = 0xFA;
  const uint32_t source = found.first_word & 0x1FF;
  return found.size == 4 ? source == kSdwaSource || source == kDppSource : found.text.starts_with("v_mfma_ld_scale");
}

// The position of the first space outside brackets.
size_t token_end(std::string_view text) {
  int depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '(' || text[i] == '[') ++depth;
    if (text[i] == ')' || text[i] == ']') --depth;
    if (text[i] == ' ' && depth == 0) return i;
  }
  return text.size();
}

std::string_view take_token(std::string_view& text) {
  const std::string_view token = text.substr(0, token_end(text));
  text.remove_prefix(std::min(text.find_first_not_of(' ', token.size()), text.size()));
  return token;
}

}  // namespace

Disassembler::Disassembler(const std::string& arch) : context_(create_context(arch), LLVMDisasmDispose) {}

Disassembly Disassembler::at(std::string_view memory, uint32_t address) const {
  uint64_t words = 0;
  if (memory.copy(reinterpret_cast<char*>(&words), sizeof words, address) < sizeof words)
    return ask_llvm(memory, address);
  const auto word = static_cast<uint32_t>(words);
  if (const auto known = short_ones_.find(word); known != short_ones_.end()) return known->second;
  if (const auto known = long_ones_.find(words); known != long_ones_.end()) return known->second;
  Disassembly result = ask_llvm(memory, address);
  if (!result.valid || may_begin_longer_form(result)) return result;
  if (short_ones_.size() + long_ones_.size() >= kMostRemembered) {
    short_ones_.clear();
    long_ones_.clear();
  }
  if (result.size == 4) short_ones_.emplace(word, result);
  if (result.size == 8) long_ones_.emplace(words, result);
  return result;
}

Disassembly Disassembler::ask_llvm(std::string_view memory, uint32_t address) const {
  std::array<uint8_t, 16> bytes{};
  const size_t available = memory.copy(reinterpret_cast<char*>(bytes.data()), bytes.size(), address);
  Disassembly result;
  std::memcpy(&result.first_word, bytes.data(), sizeof result.first_word);
  std::array<char, 256> line{};
  const size_t size = LLVMDisasmInstruction(context_.get(), bytes.data(), available, address, line.data(), line.size());
  if (size == 0) {
    result.text = fmt::format(".long {:#010x}", result.first_word);
    return result;
  }
  result.text = line.data() + std::strspn(line.data(), " \t");
  result.text.erase(result.text.find_last_not_of(' ') + 1);
  result.size = size;
  result.valid = true;
  return result;
}

Statement split_statement(std::string_view text) {
  Statement statement{.mnemonic = take_token(text)};
  statement.operands.reserve(6);
  for (bool is_operand = true; !text.empty();) {
    std::string_view token = take_token(text);
    const bool more_operands = token.ends_with(',');
    if (more_operands) token.remove_suffix(1);
    (is_operand ? statement.operands : statement.modifiers).push_back(token);
    is_operand = more_operands;
  }
  return statement;
}

}  // namespace attest::executor
