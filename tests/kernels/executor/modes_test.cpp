// What the instruction tables cannot show: modes that a descriptor sets, and cases that end in a diagnostic.
#include <fmt/format.h>

#include "kernels/executor/bench.hpp"

namespace attest::executor {
namespace {

TEST(ExecutorModes, StartEachWaveAsTheDescriptorSays) {
  // Each workgroup ends with saturation switched off and indexing on. The next must see neither.
  const std::string body =
      "v_mov_b32 v1, 1.0e9; v_mov_b32 v2, 0; v_cvt_f16_f32 v0, v1; v_lshlrev_b32_e64 v3, 2, s30;"
      "global_store_dword v3, v0, s[22:23]; s_setreg_imm32_b32 hwreg(HW_REG_MODE, 23, 1), 0; s_nop 1;"
      "s_set_gpr_idx_on 1, gpr_idx(SRC0)";
  for (const Arch arch : kBothArchs) {
    for (const int saturates : {0, 1}) {
      Bench bench(arch);
      bench.launch.block = {1, 1, 1};
      bench.launch.grid = {64, 1, 1};
      EXPECT_EQ(details(bench.run(assemble(arch, {body}, fmt::format(".amdhsa_fp16_overflow {}", saturates)))), "");
      for (int group = 0; group < 64; ++group) EXPECT_EQ(dword_at(bench.out, 4 * group), saturates ? 0x7BFF : 0x7C00);
    }
  }
}

TEST(ExecutorModes, CheckTheIndexedRegistersAgainstPendingLoads) {
  struct Case {
    const char* loaded;
    const char* indexed;
    const char* finding;
  };
  constexpr Case kCases[] = {
      {"v20", "SRC0", "is read"},       {"v4", "SRC0", ""}, {"v4", "SRC1", "is read"},
      {"v16", "DST", "is overwritten"}, {"v0", "DST", ""},
  };
  std::vector<std::string> bodies;
  for (const Case& each : kCases) {
    bodies.push_back(fmt::format(
        "global_load_dword {}, v41, s[20:21]; s_set_gpr_idx_on 16, gpr_idx({}); v_mov_b32 v0, v4; s_set_gpr_idx_off",
        each.loaded, each.indexed));
  }
  const auto code = assemble(Arch::Gfx942, bodies);
  for (size_t i = 0; i < bodies.size(); ++i) {
    const RunReport report = Bench().run(code, i);
    if (*kCases[i].finding == '\0') {
      EXPECT_EQ(details(report), "") << bodies[i];
      continue;
    }
    ASSERT_EQ(report.diagnostics.size(), 1) << bodies[i];
    EXPECT_EQ(report.diagnostics[0].kind, FaultKind::MissingWait) << bodies[i];
    EXPECT_NE(report.diagnostics[0].message.find(kCases[i].finding), std::string::npos) << details(report);
  }
}

TEST(ExecutorModes, LeaveUnjudgedWhatTheManualsDoNotDefine) {
  constexpr std::pair<const char*, const char*> kCases[] = {
      {"s_set_gpr_idx_on 60, gpr_idx(SRC0); v_mov_b32 v0, v4", "allocation of VGPRs, v64"},
      {"s_set_gpr_idx_on 255, gpr_idx(DST); v_mov_b32 v1, 0", "allocation of VGPRs, v256"},
      {"s_set_gpr_idx_on 1, gpr_idx(SRC0); v_mov_b64 v[0:1], v[4:5]", "pair of registers at v5"},
      {"s_set_gpr_idx_on 0, gpr_idx(SRC0); v_mfma_f32_16x16x16_f16 v[0:3], v[4:5], v[6:7], 0", "indexing is on"},
      {"s_setreg_imm32_b32 hwreg(HW_REG_MODE, 4, 1), 1", "0x1 in 1 bits from bit 4 of hardware register 1"},
      {"s_setreg_imm32_b32 hwreg(HW_REG_MODE, 6, 2), 0", "from bit 6"},
      {"s_setreg_imm32_b32 hwreg(HW_REG_MODE, 8, 1), 0", "from bit 8"},
      {"s_setreg_imm32_b32 hwreg(HW_REG_TRAPSTS, 23, 1), 1", "hardware register 3"},
      {"s_mov_b64 exec, 1; s_nop 4; v_permlane32_swap_b32 v0, v1 bound_ctrl:1", "inactive lanes"},
      {"v_pk_mov_b32 v[0:1], v[2:3], v[4:5] neg_lo:[1,0]", "negated source"},
      {"v_mov_b32 v2, -1; v_cvt_scalef32_pk_fp4_f32 v0, v2, 0, 1.0", "v_cvt_scalef32_pk_fp4_f32 of a NaN"},
      {"v_cvt_scalef32_pk_f32_fp8 v[0:1], v2, v3 op_sel:[0,1,0]", "this op_sel"},
  };
  std::vector<std::string> bodies;
  for (const auto& [body, cause] : kCases) bodies.emplace_back(body);
  const auto code = assemble(Arch::Gfx950, bodies);
  for (size_t i = 0; i < bodies.size(); ++i) {
    const RunReport report = Bench(Arch::Gfx950).run(code, i);
    EXPECT_EQ(summary(report), "unjudged") << bodies[i];
    EXPECT_NE(details(report).find(kCases[i].second), std::string::npos) << bodies[i] << '\n' << details(report);
  }
}

}  // namespace
}  // namespace attest::executor
