// The wait-state table against LLVM's, on every pair of a set of instructions.
#include <gtest/gtest.h>

#include <algorithm>
#include <regex>
#include <set>
#include <span>

#include "attest/kernels/executor/wait_states/rules.hpp"
#include "kernels/executor/bench.hpp"
#include "kernels/executor/wait_state_llc.hpp"
#include "kernels/executor/wait_state_pairs.hpp"

namespace attest::executor {
namespace {

// Where we knowingly differ from LLVM 22. The patterns are searched for in the assembly.
struct Difference {
  const char* first;
  const char* second;
  int llvm;
  int ours;
  const char* source;
  const char* only_on = nullptr;
};

constexpr int kByPasses = -1;
constexpr const char* kLoad = "^(buffer_load_dword|ds_read\\w+) v(0|200)\\b";
constexpr const char* kShifted = "dst_sel:WORD|op_sel:\\[0|_sr_pk_fp4";
constexpr const char* kPlainOverwrite =
    "^v_(add_f32_e32 v0|pk_mul|exp|sqrt|cvt_scalef32_pk_f32|mov_b32_sdwa.*_PAD|mov_b32_dpp v0|mfma.* v\\[0:3\\].* 0$)";

constexpr Difference kDifferences[] = {
    // We need fewer.
    {"^v_(cmp|div_scale|addc|readfirstlane)", "^v_(cndmask|addc)", 2, 0,
     "the manuals' table 11: an SGPR read as a carry-in needs none"},
    {"^s_mov_b32 m0", "^buffer_load.* lds", 1, 0, "table 11 names only global and scratch loads into LDS"},
    {"^v_cmpx", "^(buffer|global|scratch)_", 5, 0, "table 11 names an SGPR that the instruction reads, and not EXEC"},
    {"^v_(pk_mul|dot2)_f32", "^v_", 1, 0, "table 11 names op_sel that moves the result; LLVM takes op_sel_hi for it"},
    {kShifted, kPlainOverwrite, 1, 0, "table 11 names an instruction that consumes the result"},
    {"^v_rcp_f32_e32 v200", "^v_writelane_b32 v200", 1, 0, "the same"},
    {kLoad, "_dpp", 2, 0, "table 11 names a write by the VALU; a load needs s_waitcnt"},
    {"^v_(?!s?mfma|dot)", "^v_mov_b32_dpp v0, v100", 2, 0, "table 11 names a register that DPP reads"},
    {"^v_\\w+ v(200|\\[200:201\\]),", "_dpp v200", 2, 0, "the same"},
    {"^v_s?mfma", kLoad, kByPasses, 0, "the MFMA tables name overwrites by the VALU only"},

    // We need more.
    {"^buffer_store_dwordx4 .*s24", "^v_", 0, 1, "seen on gfx950: llvm-project pull request 197267"},
    {"^s_setreg_b32 hwreg\\(HW_REG_MODE, 28, 1", "^(v|buffer|global|scratch|ds)_", 0, 2, "table 11: MODE.vskip"},
    {"^v_dot2", "^v_s?mfma", 1, 3, "the MFMA tables: any other opcode after a dot product"},
    {"^v_dot4c", "^v_s?mfma", 0, 3, "the same"},
    {"^v_mfma_f32_4x4x1_16b_f32", "^v_s?mfma", 0, 2, "CDNA3's table 37: SGEMM to an overlapping C of XDL", "gfx942"},
    {"^v_mfma_f32_16x16x4_f32", "^v_s?mfma", 0, 8, "the same", "gfx942"},
    {"^v_mfma_f32_32x32x2_f32", "^v_s?mfma", 0, 16, "the same", "gfx942"},
    {"^v_mfma_f64_16x16x4", "^v_(?!s?mfma)", 11, 19, "CDNA4's table 38: a VALU write waits as a read does", "gfx950"},
};

std::vector<std::pair<std::string, std::string>> pairs_for(Arch arch) {
  const bool gfx950 = arch == Arch::Gfx950;
  std::vector<std::string> lines(std::begin(kOnBoth), std::end(kOnBoth));
  if (gfx950) lines.insert(lines.end(), std::begin(kOnGfx950), std::end(kOnGfx950));
  std::vector<std::pair<std::string, std::string>> pairs;
  for (const std::string& first : lines) {
    for (const std::string& second : lines) pairs.emplace_back(first, second);
  }
  using Lines = std::span<const std::string_view>;
  for (const Lines matrices : {Lines(kMatricesOnBoth), gfx950 ? Lines(kMatricesOnGfx950) : Lines(kMatricesOnGfx942)}) {
    for (const std::string_view first : matrices) pairs.emplace_back(first, "v200 = V_MOV_B32_e32 v0");
  }
  return pairs;
}

class WaitStateRules : public testing::TestWithParam<Arch> {};

TEST_P(WaitStateRules, AgreeWithLlcExceptWhereListed) {
  if (!has_llc()) GTEST_SKIP() << "llc-22 was not found";
  const Arch arch = GetParam();
  const auto pairs = pairs_for(arch);
  const std::vector<PairAnswer> answers = ask_llc(arch, pairs);
  ASSERT_EQ(answers.size(), pairs.size());
  RecordProperty("pairs", static_cast<int>(pairs.size()));

  struct Listed {
    Difference difference;
    std::regex first{difference.first};
    std::regex second{difference.second};
    int uses = 0;
  };
  std::vector<Listed> listed;
  for (const Difference& difference : kDifferences) {
    if (difference.only_on == nullptr || difference.only_on == name_of(arch)) listed.push_back({difference});
  }

  std::set<std::pair<std::string_view, int>> seen;
  for (const PairAnswer& answer : answers) {
    seen.emplace(answer.rule, answer.ours);
    if (answer.ours == answer.llvm) continue;
    const auto known = std::ranges::find_if(listed, [&](const Listed& each) {
      return (each.difference.llvm == answer.llvm || each.difference.llvm == kByPasses) &&
             each.difference.ours == answer.ours && std::regex_search(answer.first, each.first) &&
             std::regex_search(answer.second, each.second);
    });
    if (known != listed.end()) {
      ++known->uses;
    } else {
      ADD_FAILURE() << answer.first << " ; " << answer.second << ": llc " << answer.llvm << ", we " << answer.ours;
    }
  }
  for (const Listed& each : listed) EXPECT_GT(each.uses, 0) << "no longer a difference: " << each.difference.first;

  // Every number of the table decided some pair.
  for (const wait_states::Rule& rule : wait_states::kRules) {
    for (const int passes : {2, 4, 8, 16}) {
      const int needed = (rule.*wait_states::kColumns[static_cast<size_t>(arch)]).after(passes);
      const bool exists = rule.first.classes != wait_states::kSgemm || passes != 4;  // no fp32 MFMA takes 4
      if (needed > 0 && exists) EXPECT_TRUE(seen.contains({rule.phrase, needed})) << rule.phrase << ", " << needed;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, WaitStateRules, testing::ValuesIn(kBothArchs),
                         [](const auto& arch) { return name_of(arch.param); });

}  // namespace
}  // namespace attest::executor
