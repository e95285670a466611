#include "kernels/executor/wait_state_llc.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <map>
#include <regex>
#include <sstream>

#include "attest/kernels/executor/decoder.hpp"
#include "attest/kernels/executor/program.hpp"
#include "attest/kernels/executor/wait_states/scan.hpp"
#include "attest/reference/support/files.hpp"
#include "kernels/executor/bench.hpp"

namespace attest::executor {
namespace {

#ifdef ATTEST_LLC
constexpr std::string_view kLlc = ATTEST_LLC;
#else
constexpr std::string_view kLlc;
#endif

std::string expand(std::string line) {
  static const std::regex registers(R"(\b([vas])(\d+)(?::(\d+))?\b)");
  const bool is_scalar = line.starts_with("S_") || line.find("= S_") != std::string::npos;
  std::string text;
  for (std::smatch found; std::regex_search(line, found, registers); line = found.suffix()) {
    text += found.prefix().str() + "$";
    const int first = std::stoi(found[2]);
    const int last = found[3].matched ? std::stoi(found[3]) : first;
    for (int i = first; i <= last; ++i) text += fmt::format("{}gpr{}{}", found.str(1), i, i < last ? "_" : "");
  }
  return text + line + (is_scalar ? "" : ", implicit $mode, implicit $exec");
}

// XNACK is off, because the s_nop that ends a clause for the sake of its replay is no wait state of the manuals.
std::string run_llc(Arch arch, const std::string& body) {
  const std::string stem = fmt::format("{}attest-llc-{}", testing::TempDir(), getpid());
  write_file(stem + ".mir", "---\nname: pairs\nbody: |\n  bb.0:\n" + body + "...\n");
  const std::string command = fmt::format(
      "'{0}' -mtriple=amdgcn -mcpu={1} -mattr=-xnack -start-before=post-RA-hazard-rec -show-mc-encoding '{2}.mir' -o "
      "'{2}.s'",
      kLlc, name_of(arch), stem);
  const int status = std::system(command.c_str());  // NOLINT(bugprone-command-processor): the test's own command
  std::filesystem::remove(stem + ".mir");
  if (status != 0) throw std::runtime_error("failed: " + command);
  std::string output = read_file(stem + ".s");
  std::filesystem::remove(stem + ".s");
  return output;
}

// Decodes llc's lines. The table also covers opcodes that the executor cannot run, so those get a stand-in with the
// same name and registers.
class Reader {
 public:
  struct Line {
    std::string text;
    Instruction instruction;
  };

  const Line& read(const std::string& printed) {
    const auto [place, is_new] = lines_.try_emplace(printed);
    if (!is_new) return place->second;
    static const std::regex form(R"(\s*(.*?)\s*; encoding: \[(\w+),(\w+),.*)");
    std::smatch parts;
    if (!std::regex_match(printed, parts, form)) throw std::runtime_error("cannot read " + printed);
    const auto low_half =
        static_cast<uint32_t>(std::stoi(parts[2], nullptr, 16) | std::stoi(parts[3], nullptr, 16) << 8);
    Line& line = place->second;
    line.text = parts[1];
    try {
      line.instruction = decoder_.decode({.text = line.text, .first_word = low_half, .valid = true});
    } catch (const NotModelled&) {
      line.instruction = stand_in(line.text);
      line.instruction.immediate = low_half;
    }
    return line;
  }

 private:
  static Unit unit_of(std::string_view name) {
    if (name.starts_with("v_mfma") || name.starts_with("v_smfmac")) return Unit::Matrix;
    if (name.starts_with("v_")) return Unit::Vector;
    if (name.starts_with("s_")) return Unit::Scalar;
    return name.starts_with("ds_") ? Unit::Lds : Unit::VectorMemory;
  }

  Instruction stand_in(const std::string& text) {
    const Statement statement = split_statement(text);
    const int sources = static_cast<int>(statement.operands.size()) - 1;
    const std::string name = std::regex_replace(std::string(statement.mnemonic), std::regex("_e32$|_e64$"), "");
    Instruction instruction{.opcode =
                                &opcodes_.try_emplace(name, Opcode{name, unit_of(name), {}, sources}).first->second};
    for (int i = 0; i <= sources; ++i) {
      if (statement.operands[i].find('(') != std::string_view::npos) continue;  // such as hwreg(...)
      const Instruction move =
          decoder_.decode({.text = fmt::format("s_mov_b32 s0, {}", statement.operands[i]), .valid = true});
      (i == 0 ? instruction.dst[0] : instruction.src[i - 1]) = move.src[0];
      instruction.vector_groups |= move.vector_groups;
    }
    for (const std::string_view modifier : statement.modifiers) {
      if (modifier.starts_with("cbsz:")) instruction.matrix_format[0] = modifier.back() - '0';
      if (modifier.starts_with("blgp:")) instruction.matrix_format[1] = modifier.back() - '0';
      if (!modifier.starts_with("op_sel:[")) continue;
      for (size_t i = 8; i < modifier.size(); i += 2) instruction.op_sel |= (modifier[i] - '0') << (i - 8) / 2;
    }
    return instruction;
  }

  KernelInfo kernel_{.vector_registers = kVectorRegisters, .accum_offset = kVectorRegisters / 2};
  std::vector<uint32_t> constants_;
  Decoder decoder_{kernel_, constants_};
  std::map<std::string, Opcode> opcodes_;
  std::map<std::string, Line> lines_;
};

}  // namespace

bool has_llc() { return !kLlc.empty(); }

std::vector<PairAnswer> ask_llc(Arch arch, const std::vector<std::pair<std::string, std::string>>& pairs) {
  std::map<std::string, std::string> expanded;
  std::string body;
  for (const auto& [first, second] : pairs) {
    for (const std::string* line : {&first, &second}) {
      std::string& text = expanded[*line];
      if (text.empty()) text = "    " + expand(*line) + "\n";
      body += text;
    }
    body += "    S_NOP 31\n";  // llc counts this as 32, which is out of every rule's reach
  }

  Reader reader;
  std::vector<PairAnswer> answers;
  PairAnswer answer;
  Program program;
  program.blocks = 1;
  std::istringstream output(run_llc(arch, body));
  for (std::string printed; std::getline(output, printed);) {
    if (printed.find("; encoding:") == std::string::npos) continue;
    const auto& [text, instruction] = reader.read(printed);
    if (text == "s_nop 31") {
      if (program.instructions.size() != 2) throw std::runtime_error("llc changed the pair of " + answer.first);
      for (const WaitStateFault& fault : find_wait_state_faults(program, arch)) {
        answer.ours = fault.needed;
        answer.rule = fault.rule;
      }
      answers.push_back(std::exchange(answer, {}));
      program.instructions.clear();
    } else if (text.starts_with("s_nop")) {
      answer.llvm += static_cast<int>(instruction.immediate) + 1;
    } else {
      (program.instructions.empty() ? answer.first : answer.second) = text;
      program.instructions.push_back(instruction);
    }
  }
  return answers;
}

}  // namespace attest::executor
