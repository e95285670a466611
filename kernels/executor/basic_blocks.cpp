#include "attest/kernels/executor/basic_blocks.hpp"

#include <algorithm>
#include <cstring>

namespace attest::executor {
namespace {

// An instruction, as far as its first word tells.
struct Step {
  uint32_t address = 0;
  uint8_t size = 4;
  bool branches = false;
  bool ends_flow = false;
  int16_t distance = 0;  // in words, from the next instruction
  bool is_reachable = false;
  bool leads = false;
};

// The encodings are those of the manuals' chapter "Microcode Formats". A scaled MFMA reads as two instructions.
constexpr uint32_t kLiteral = 255;

bool vector_has_second_word(uint32_t word) {
  constexpr uint32_t kSdwaSource = 249;
  constexpr uint32_t kDppSource = 250;
  const uint32_t source = word & 0x1FF;
  const uint32_t opcode = word >> 25;
  const bool takes_constant = opcode == 23 || opcode == 24 || opcode == 36 || opcode == 37;  // v_fmamk and the like
  return takes_constant || source == kLiteral || source == kSdwaSource || source == kDppSource;
}

Step read_step(uint32_t word) {
  const auto sized = [](bool has_second_word) { return Step{.size = static_cast<uint8_t>(has_second_word ? 8 : 4)}; };
  if (word >> 31 == 0) return sized(vector_has_second_word(word));
  if (word >> 30 == 0b11) return sized(true);
  const uint32_t format = word >> 23;
  if (format == 0x17F) {  // SOPP: 1 is s_endpgm, 2 s_branch, 4 to 9 s_cbranch and 18 s_trap
    const uint32_t opcode = word >> 16 & 0x7F;
    return {.branches = opcode == 2 || (opcode >= 4 && opcode <= 9),
            .ends_flow = opcode == 1 || opcode == 2 || opcode == 18,
            .distance = static_cast<int16_t>(word)};
  }
  const uint32_t low = word & 0xFF;
  const uint32_t high = word >> 8 & 0xFF;
  if (format == 0x17D) {  // SOP1: 29 is s_setpc_b64
    Step step = sized(low == kLiteral);
    step.ends_flow = high == 29;
    return step;
  }
  if (word >> 28 == 0xB && format != 0x17E) return sized(format == 0x174);  // SOPK, and s_setreg_imm32_b32
  return sized(low == kLiteral || high == kLiteral);                        // SOP2 and SOPC
}

std::vector<Step> read_steps(const CodeFile& file, size_t kernel) {
  std::vector<Step> steps;
  for (const CodeRange range : code_of(file, kernel)) {
    for (uint32_t address = range.begin; address + 4 <= range.end; address += steps.back().size) {
      uint32_t word = 0;
      std::memcpy(&word, &file.memory[address], sizeof word);
      steps.push_back(read_step(word));
      steps.back().address = address;
    }
    if (!steps.empty()) steps.back().ends_flow = true;
  }
  return steps;
}

}  // namespace

std::vector<CodeRange> code_of(const CodeFile& file, size_t kernel) {
  std::vector<CodeRange> ranges = file.function_code;
  ranges.push_back(file.kernel_code[kernel]);
  std::ranges::sort(ranges, {}, &CodeRange::begin);
  return ranges;
}

std::vector<CodeRange> basic_blocks(const CodeFile& file, size_t kernel) {
  std::vector<Step> steps = read_steps(file, kernel);
  std::vector<size_t> leaders;
  const auto lead_from = [&](int64_t address) {
    const auto found = std::ranges::partition_point(steps, [&](const Step& step) { return step.address < address; });
    if (found != steps.end() && found->address == address) leaders.push_back(found - steps.begin());
  };
  lead_from(file.kernels[kernel].entry);
  for (const CodeRange range : file.function_code) lead_from(range.begin);
  while (!leaders.empty()) {
    size_t at = leaders.back();
    leaders.pop_back();
    steps[at].leads = true;
    for (; !steps[at].is_reachable; ++at) {
      Step& step = steps[at];
      step.is_reachable = true;
      if (step.branches) lead_from(int64_t{step.address} + step.size + 4 * step.distance);
      if (step.ends_flow) break;
      if (step.branches) steps[at + 1].leads = true;
    }
  }
  std::vector<CodeRange> blocks;
  for (const Step& step : steps) {
    if (!step.is_reachable) continue;
    if (step.leads) blocks.push_back({.begin = step.address});
    blocks.back().end = step.address + step.size;
  }
  return blocks;
}

}  // namespace attest::executor
