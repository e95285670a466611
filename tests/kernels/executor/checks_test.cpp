// Each check fires on a planted fault, and is quiet on the same kernel without it.
#include "attest/reference/layout.hpp"
#include "kernels/executor/scenarios.hpp"

namespace attest::executor {
namespace {

TEST(ExecutorBounds, EveryKindOfAccessIsChecked) {
  const std::string at = "v_mov_b32 v1, ";
  check({
      {at + "2044; global_load_dword v2, v1, s[20:21]", ""},
      {at + "2045; global_load_dword v2, v1, s[20:21]", "hazard out-of-bounds", "byte 2045 of data, which has 2048"},
      {at + "4096; global_load_dword v2, v1, s[20:21]", "fail out-of-bounds"},
      {at + "0; global_load_dword v2, v1, s[20:21] offset:-4", "fail out-of-bounds", "byte -4 of data"},
      {at + "2044; global_store_dword v1, v0, s[20:21]", ""},
      {at + "2048; global_store_byte v1, v0, s[20:21]", "fail out-of-bounds", "writes 1 bytes"},
      {at + "2048; global_atomic_add v1, v0, s[20:21]", "fail out-of-bounds", "updates"},
      {at + "2048; v_mov_b32 v2, 0; global_atomic_add_f32 v1, v2, s[20:21]", "hazard out-of-bounds", "adds zero"},
      {at + "4096; v_mov_b32 v2, 0; global_atomic_add_f32 v1, v2, s[20:21]", "fail out-of-bounds"},
      {"v_mov_b64 v[2:3], 0; flat_load_dword v1, v[2:3]", "fail out-of-bounds", "address 0x0"},
      {"v_mov_b64 v[2:3], 0; s_mov_b64 exec, 0; flat_load_dword v1, v[2:3]", ""},
      {"s_load_dword s1, s[20:21], 0x1000", "fail out-of-bounds"},
      {at + "8192; buffer_load_dword v2, v1, s[24:27], 0 offen", ""},
      {at + "8192; s_mov_b32 s26, -1; buffer_load_dword v2, v1, s[24:27], 0 offen", "fail out-of-bounds"},
      {"scratch_store_dword off, v0, off offset:60", ""},
      {"scratch_store_dword off, v0, off offset:61", "fail out-of-bounds", "private memory"},
      {at + "8956; ds_read_b32 v2, v1", ""},  // 8 KiB are allocated as seven granules
      {at + "8957; ds_read_b32 v2, v1", "hazard out-of-bounds", "LDS"},
      {at + "8; ds_read_b64_tr_b16 v[2:3], v1", ""},
      {at + "8; ds_read_b64_tr_b16 v[2:3], v1 offset:4", "fail out-of-bounds",
       "aligned to 8 bytes, and has LDS byte 12"},
      {at + "0; global_store_dword v1, v0, s[0:1]", "fail stray-write", "the argument block"},
  });
}

TEST(ExecutorBounds, AWriteToAnInputIsReportedInFullAndDropped) {
  const auto code = assemble(Arch::Gfx942, {"s_cmp_eq_u32 s30, 2; s_cbranch_scc0 1f; v_cmpx_eq_u32 vcc, 70, v40;"
                                            "global_store_dword v[42:43], v0, off; 1:"});
  Bench bench;
  bench.bindings[0].writable = false;
  bench.launch.grid[0] = 4;
  bench.launch.block[0] = 128;
  const SparseBuffer before = bench.data;
  const RunReport report = bench.run(code);
  ASSERT_EQ(summary(report), "fail stray-write");
  const Diagnostic& found = report.diagnostics[0];
  EXPECT_EQ(found.kernel, "test.co");
  EXPECT_EQ(found.instruction, "global_store_dword v[42:43], v0, off");
  EXPECT_EQ(found.workgroup, (Dim3{2, 0, 0}));
  EXPECT_EQ(found.wave, 1);
  EXPECT_EQ(found.buffer, bench.bindings[0].id);
  EXPECT_EQ(found.byte_offset, 70 * 16);
  EXPECT_TRUE(found.address.has_value());
  EXPECT_TRUE(bench.data == before);
}

TEST(ExecutorBounds, BytesOutsideABufferReadAsNan) {
  Bench bench;
  bench.run(assemble(Arch::Gfx942, {"v_mov_b32 v1, 2046; global_load_dword v2, v1, s[20:21]; s_waitcnt 0;"
                                    "global_store_dword v41, v2, s[22:23]"}));
  EXPECT_EQ(dword_at(bench.out, 0), 0xFFFFFFFE);
}

TEST(ExecutorStops, AKernelThatCannotGoOnIsAFailure) {
  check({
      {"s_branch -1", "fail hang", "budget"},
      {"s_barrier; s_branch -2", "fail hang"},
      {"s_mov_b32 s1, 0; 1: s_add_u32 s1, s1, 1; s_cmp_lt_u32 s1, 50000; s_cbranch_scc1 1b", ""},
      {"s_trap 2", "fail crash", "trapped"},
      {"s_endpgm; s_trap 2", ""},
      {"s_setpc_b64 s[20:21]", "fail crash", "no instruction starts"},
      {"s_branch 2f; 1: s_branch 3f; 2: s_branch 1b; s_endpgm; 3: s_nop 0; .rodata", "fail crash", "past the end"},
  });
}

TEST(ExecutorStops, WhatIsNotModelledIsNamedWhenItRuns) {
  check({
      {"v_cubeid_f32 v0, v1, v2, v3", "unjudged", "opcode v_cubeid_f32"},
      {"s_branch 2; v_cubeid_f32 v0, v1, v2, v3", ""},
      {"v_add_f32 v0, v1, v2 mul:2", "unjudged", "modifier mul:2"},
      {"v_mad_u32_u24 v0, v1, v2, v3 clamp", "unjudged", "modifier clamp"},
      {"v_mfma_f32_32x32x8_f16 v[0:15], a[2:3], a[0:1], 0 blgp:1", "unjudged", "modifier blgp:1"},
      {"v_mfma_f32_32x32x64_f8f6f4 v[0:15], a[0:7], a[8:15], 0 cbsz:5", "unjudged", "matrix format 5"},
      {"s_mov_b32 s0, ttmp3", "unjudged", "operand ttmp3"},
      {"v_mov_b32 v200, 0", "unjudged", "allocation"},
      {"s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 2), 3", "unjudged", "hardware register"},
      {"s_bitset1_b32 s25, 31; buffer_load_dword v1, off, s[24:27], 0", "unjudged", "swizzled"},
      {".long 0xffffffff", "unjudged", "encoding"},
  });
  const auto rounding = assemble(Arch::Gfx942, {"s_nop 0"}, ".amdhsa_float_round_mode_32 3");
  EXPECT_EQ(details(Bench().run(rounding)), ": the executor does not model this kernel's float_round_mode_32\n");
}

TEST(ExecutorSanitizers, UndefinedDataMustNotReachAnOutput) {
  const std::string store = kStore;
  const char* found = "fail uninitialised";
  check(
      {
          {"v_mov_b32 v1, 1" + store, ""},
          {"v_add_f32 v1, 1.0, v9" + store, found,
           "global_store_dword v41, v1, s[22:23]: the value stored depends on v9"},
          {"v_mul_f32 v1, 0, v9" + store, found},
          {"v_max_f32 v1, 1.0, v9" + store, found},
          {"v_and_b32 v1, 0, v9" + store, ""},
          {"v_add_f32 v2, 1.0, v9; s_mov_b64 vcc, 0; v_cndmask_b32 v1, 1, v2, vcc" + store, ""},
          {"v_mov_b32 v1, s50" + store, found, "s50"},
          {"ds_read_b32 v1, v41 offset:4096" + store, found, "LDS between bytes 4096 and 4351"},
          {"ds_write_b32 v41, v0; ds_read_b32 v1, v41" + store, ""},
          {"scratch_load_dword v1, off, off" + store, found, "private memory"},
          {"global_load_dword v1, v41, s[28:29]" + store, found, "the workspace partial sums"},
          {"global_store_dword v41, v0, s[28:29]; global_load_dword v1, v41, s[28:29]" + store, ""},
          {"global_store_dword v41, v9, s[28:29]", ""},
          {"v_mov_b32 v1, 1; s_bitcmp1_b32 s50, 0; s_cbranch_scc1 1f" + store + "; 1:", found, "global_store_dword"},
      },
      sanitize);
  check({{"v_add_f32 v1, 1.0, v9" + store, ""}});
}

TEST(ExecutorSanitizers, TheGapsOfATensorAreNotToBeWritten) {
  const auto padded_rows = [](Bench& bench) {
    static const Layout layout{.shape = {1, 1, 64, 3}, .strides = {0, 0, 4, 1}, .span = 256};
    sanitize(bench);
    bench.bindings[1].layout = &layout;
  };
  const std::string values = "v_mov_b64 v[4:5], 1; v_mov_b64 v[6:7], 1;";
  check(
      {
          {values + "global_store_dwordx3 v41, v[4:6], s[22:23]", ""},
          {values + "global_atomic_pk_add_bf16 v41, v5, s[22:23] offset:12", ""},
          {values + "global_atomic_pk_add_bf16 v41, v4, s[22:23] offset:12", "fail stray-write"},
          {values + "global_store_dwordx4 v41, v[4:7], s[22:23]", "fail stray-write", "byte 12 of out"},
          {values + "v_lshlrev_b32 v1, 2, v40; global_store_dword v1, v4, s[22:23]", "fail stray-write",
           "byte 12 of out"},
      },
      padded_rows);
}

}  // namespace
}  // namespace attest::executor
