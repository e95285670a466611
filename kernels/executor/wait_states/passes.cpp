#include "attest/kernels/executor/wait_states/passes.hpp"

namespace attest::executor {
namespace {

constexpr std::array<int, kArchitectures.size()> kFp64Passes{8, 16};  // of the 16 x 16 form, in the order of Arch
constexpr int kFirstNarrowFormat = 2;                                 // fp6, as cbsz and blgp number it

}  // namespace

// The manuals give the passes of each opcode. They follow from its name, such as v_mfma_f32_32x32x4_2b_f16.
int passes_of(const Instruction& instruction, Arch arch) {
  const std::string_view name = instruction.opcode->name;
  const auto has = [name](std::string_view part) { return name.find(part) != std::string_view::npos; };
  const bool fp64 = name.ends_with("_f64");
  if (has("_4x4x")) return fp64 ? 4 : 2;
  if (fp64) return kFp64Passes[static_cast<size_t>(arch)];
  const auto [a, b] = instruction.matrix_format;
  const bool half_rate = name.ends_with("_f8f6f4") ? a < kFirstNarrowFormat || b < kFirstNarrowFormat
                                                   : name.ends_with("_f32") || has("_2b_") || has("_4b_");
  return (has("_32x32x") ? 8 : 4) * (half_rate ? 2 : 1);
}

}  // namespace attest::executor
