// The wait-state scan on planted faults, on clang's kernels and on a fault from AITER's history.
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "attest/kernels/executor/program.hpp"
#include "attest/kernels/executor/wait_states/scan.hpp"
#include "attest/reference/support/files.hpp"
#include "device_code/builtin_clean.hpp"
#include "device_code/builtin_hooked.hpp"
#include "device_code/reference.hpp"
#include "kernels/executor/bench.hpp"

namespace attest::executor {
namespace {

using testing::HasSubstr;
using testing::Not;

std::vector<Program> programs_of(std::string_view image) {
  const auto code = load_code({.image = std::string(image)});
  std::vector<Program> programs;
  for (const Program* program : code->programs()) programs.push_back(*program);
  return programs;
}

// Such as "v_exp_f32 v_add_f32 0/1", for each fault.
std::string faults_of(const Program& program, Arch arch) {
  std::string text;
  for (const WaitStateFault& fault : find_wait_state_faults(program, arch)) {
    text += fmt::format("{}{} {} {}/{}", text.empty() ? "" : ", ", program.instructions[fault.first].opcode->name,
                        program.instructions[fault.second].opcode->name, fault.found, fault.needed);
  }
  return text;
}

// In a body, MFMA writes v[0:3] in 4 passes and READ reads v0. It starts with s_nop, clear of the kernel's prologue.
void expect_faults(const std::vector<std::pair<std::string, std::string>>& cases, Arch arch = Arch::Gfx942) {
  std::vector<std::string> bodies;
  bodies.reserve(cases.size());
  for (const auto& [body, expected] : cases) bodies.push_back("s_nop 7;" + body);
  bodies[0] =
      ".macro MFMA; v_mfma_f32_16x16x16_f16 v[0:3], v[4:5], v[6:7], 0; .endm;"
      ".macro READ; v_mov_b32 v8, v0; .endm;" +
      bodies[0];
  const std::vector<Program> programs = programs_of(assemble(arch, bodies)->image);
  ASSERT_EQ(programs.size(), cases.size());
  for (const Program& program : programs) {
    const auto& [body, expected] = cases.at(std::stoi(program.kernel.symbol.substr(1)));
    EXPECT_EQ(faults_of(program, arch), expected) << body;
  }
}

std::string early_read(int found, int needed = 7) {
  return fmt::format("v_mfma_f32_16x16x16_f16 v_mov_b32 {}/{}", found, needed);
}

TEST(WaitStateScan, CountsEachInstructionOnceAndANopByItsLength) {
  expect_faults({
      {"MFMA; READ", early_read(0)},
      {"MFMA; s_nop 5; READ", early_read(6)},
      {"MFMA; s_nop 6; READ", ""},
      {"MFMA; s_nop 22; READ", ""},
      {"MFMA; s_nop 16; READ", early_read(1)},  // the hardware reads four bits
      {"MFMA; s_nop 1; v_nop; s_waitcnt 0; s_barrier; v_mov_b32 v9, 0; READ", early_read(6)},
      {"MFMA; s_nop 4; s_ttracedata; READ", early_read(6)},  // not modelled
      {"MFMA; s_nop 5; s_ttracedata; READ", ""},
  });
  expect_faults({{"MFMA; s_nop 6; READ", early_read(7, 8)}, {"MFMA; s_nop 7; READ", ""}}, Arch::Gfx950);
}

TEST(WaitStateScan, TakesTheShortestPath) {
  expect_faults({
      {"MFMA; s_cbranch_scc0 1f; s_nop 7; 1: READ", early_read(1)},
      {"MFMA; s_cbranch_scc0 1f; s_nop 7; 1: s_nop 5; READ", ""},
      {"MFMA; s_cbranch_scc0 1f; s_branch 2f; 1: s_nop 2; s_branch 2f; s_nop 7; 2: READ", early_read(2)},
      {"MFMA; s_cbranch_scc0 1f; s_nop 2; s_branch 2f; 1: s_branch 2f; s_nop 7; 2: READ", early_read(2)},
      {"1: READ; s_nop 7; MFMA; s_cbranch_scc0 1b", early_read(1)},
      {"1: READ; MFMA; s_nop 5; s_cbranch_scc0 1b", ""},
      {"MFMA; 1: s_cbranch_scc0 1b; READ", early_read(1)},
      {"s_cbranch_scc0 1f; MFMA; s_endpgm; 1: READ", ""},
      {"s_cbranch_scc0 1f; MFMA; s_branch 2f; 1: READ; 2:", ""},
  });
}

TEST(WaitStateScan, LeavesOutCodeThatCannotRun) {
  expect_faults({{"s_endpgm; MFMA; READ", ""}, {"s_setpc_b64 s[20:21]; MFMA; READ", early_read(0)}});
}

TEST(WaitStateScan, ReportsEachInstructionOnceAndByAddress) {
  expect_faults({
      {"MFMA; v_exp_f32 v9, v10; v_add_f32 v8, v9, v0", "v_mfma_f32_16x16x16_f16 v_add_f32 1/7"},
      {"MFMA; s_nop 4; v_readfirstlane_b32 s0, v9; v_add_f32 v8, s0, v0", "v_readfirstlane_b32 v_add_f32 0/2"},
      {"MFMA; v_exp_f32 v9, v10; v_add_f32 v8, v9, v9; READ", "v_exp_f32 v_add_f32 0/1, " + early_read(2)},
  });
}

TEST(WaitStateScan, WaitsOnlyForTheLastMfmaOfAChain) {
  const std::string chain =
      "v_mfma_f32_16x16x4_f32 v[0:3], v4, v6, 0; v_mfma_f32_16x16x16_f16 v[0:3], v[4:5], v[6:7], v[0:3];";
  expect_faults({{chain + "s_nop 6; READ", ""}, {chain + "s_nop 5; READ", early_read(6)}});
}

TEST(WaitStateScan, TakesCFromTheLastMfmaThatWroteAllOfIt) {
  const std::string mfma = "v_mfma_f32_16x16x16_f16 ";
  const std::string moved = "MFMA;" + mfma + "v[2:5], v[10:11], v[12:13], v[0:3];";
  expect_faults({
      {moved + mfma + "v[2:5], v[10:11], v[12:13], v[2:5]", ""},
      {"MFMA; s_nop 0;" + mfma + "v[2:5], v[10:11], v[12:13], v[2:5]", mfma + mfma + "1/5"},
  });
}

std::string faults_in(std::string_view image, Arch arch) {
  std::string text;
  for (const Program& program : programs_of(image)) {
    const std::string faults = faults_of(program, arch);
    if (!faults.empty()) text += fmt::format("{} on {}: {}\n", program.kernel.symbol, name_of(arch), faults);
  }
  return text;
}

TEST(WaitStateScan, FindsNoneInTheBuiltinAndReferenceKernelsUntilTheirNopsAreShortened) {
  for (const Arch arch : kBothArchs) {
    for (const auto image : {device_code::builtin_clean, device_code::builtin_hooked, device_code::reference}) {
      size_t planted = 0;
      for (Program& program : programs_of(image(name_of(arch)))) {
        EXPECT_EQ(faults_of(program, arch), "") << program.kernel.symbol << " on " << name_of(arch);
        for (Instruction& instruction : program.instructions) {
          if (instruction.opcode->name == "s_nop" && instruction.immediate > 0) --instruction.immediate;
        }
        planted += find_wait_state_faults(program, arch).size();
      }
      EXPECT_GT(planted, 0U);
    }
  }
}

constexpr const char* kPrograms = R"(
#include "kernels/executor/programs.hpp"
using namespace attest::executor::programs;
#define DEFINE(name)                                                                               \
  extern "C" __attribute__((global)) void name##_kernel(const U64* __restrict in, U64* __restrict out) { \
    const unsigned i = __builtin_amdgcn_workitem_id_x();                                           \
    out[i] = name(in[2 * i], in[2 * i + 1]) + name(in[0], in[1]);                                  \
  }
EACH_PROGRAM(DEFINE)
)";

class WaitStatesOfPrograms : public testing::TestWithParam<int> {};

TEST_P(WaitStatesOfPrograms, AreAllThereUntilTheNopsAreRemoved) {
  const std::string options =
      "-x hip -std=c++20 --offload-arch={} --cuda-device-only --no-gpu-bundle-output -nogpulib -nogpuinc -Itests -S "
      "-O" +
      std::to_string(GetParam());
  for (const Arch arch : kBothArchs) {
    std::string assembly = run_clang(arch, options, kPrograms);
    EXPECT_EQ(faults_in(assemble_file(arch, assembly)->image, arch), "");
    for (size_t at = assembly.find("\ts_nop"); at != std::string::npos; at = assembly.find("\ts_nop", at))
      assembly[at] = ';';
    EXPECT_NE(faults_in(assemble_file(arch, assembly)->image, arch), "");
  }
}

INSTANTIATE_TEST_SUITE_P(AtLevel, WaitStatesOfPrograms, testing::Range(0, 4));

// Empty if the clone lacks the revision.
std::string file_from_history(const std::string& clone, const std::string& revision, const std::string& path) {
  const std::string copy = fmt::format("{}attest-history-{}", testing::TempDir(), getpid());
  const std::string command = fmt::format("git -C '{}' show '{}:./{}' > '{}'", clone, revision, path, copy);
  const int status = std::system(command.c_str());  // NOLINT(bugprone-command-processor): the test's own command
  std::string image = status == 0 ? read_file(copy) : "";
  std::filesystem::remove(copy);
  return image;
}

TEST(WaitStateScan, SeesWhatAiterRepairedWithNops) {
  const char* root = std::getenv("AITER_ASM_DIR");
  if (root == nullptr) GTEST_SKIP() << "AITER_ASM_DIR is not set";
  const std::string path = "gfx942/fmha_v3_fwd/MI308/fmha_fwd_hd128_fp8_causal_qkptph_vph_ps64.co";
  std::vector<std::string> faults;
  for (const std::string revision : {"682f3a5f25^", "682f3a5f25"}) {
    const std::string image = file_from_history(root, revision, path);
    if (image.empty()) GTEST_SKIP() << "AITER_ASM_DIR is not in a clone that has " << revision;
    faults.push_back(faults_of(programs_of(image).at(0), Arch::Gfx942));
  }
  // The repair covers the transcendentals, and brings each MFMA's first reader to 4 of its 11 wait states.
  for (const char* repaired : {" 0/1", " 1/11", " 2/11", " 3/11"}) {
    EXPECT_THAT(faults[0], HasSubstr(repaired));
    EXPECT_THAT(faults[1], Not(HasSubstr(repaired)));
  }
  EXPECT_THAT(faults[1], HasSubstr(" 4/11"));
}

}  // namespace
}  // namespace attest::executor
