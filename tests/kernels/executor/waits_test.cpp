// The wait policy: `fail` where the data cannot have arrived, and `hazard` where only timing protects them.
#include "kernels/executor/scenarios.hpp"

namespace attest::executor {
namespace {

constexpr const char* kFail = "fail missing-wait";
constexpr const char* kHazard = "hazard missing-wait";

TEST(ExecutorWaits, VectorMemoryFinishesInOrder) {
  const std::string load = "global_load_dword v1, v[42:43], off;";
  const std::string other = "global_load_dword v2, v[42:43], off";
  const std::string use = ";v_mov_b32 v3, v1";
  check({
      {load + use, kFail, "global_load_dword v1"},
      {load + "s_nop 0; s_nop 0" + use, kFail, "the margin is 2 issue slots since"},
      {load + "s_waitcnt vmcnt(0)" + use, ""},
      {load + "s_waitcnt lgkmcnt(0) expcnt(0)" + use, kFail},
      {load + other + "; s_waitcnt vmcnt(1)" + use, ""},
      {other + ";" + load + "s_waitcnt vmcnt(1)" + use, kFail},
      {load + "global_store_dword v[42:43], v0, off; s_waitcnt vmcnt(1)" + use, ""},
      {load + times(20, other) + "s_waitcnt vmcnt(20)" + use, ""},
      {load + times(20, other) + "s_waitcnt vmcnt(21)" + use, kFail},
      {"global_load_dwordx4 a[4:7], v[42:43], off; v_mfma_f32_32x32x8_f16 v[0:15], a[6:7], a[0:1], 0", kFail},
      {"global_load_dwordx4 a[4:7], v[42:43], off; v_mfma_f32_32x32x8_f16 v[0:15], a[2:3], a[0:1], 0", ""},
      {"buffer_atomic_add v1, v41, s[24:27], 0 offen sc0" + use, kFail},
      {"buffer_atomic_add v1, v41, s[24:27], 0 offen" + use, ""},
      {"s_mov_b64 exec, 1;" + load + "s_mov_b64 exec, 2" + use, ""},
  });
}

TEST(ExecutorWaits, LdsFinishesInOrderAndScalarLoadsInAny) {
  const std::string read = "ds_read_b32 v1, v41;";
  const std::string write = "ds_write_b32 v41, v0";
  const std::string scalar = "s_load_dword s1, s[20:21], 0;";
  const std::string use = ";v_mov_b32 v3, v1";
  check({
      {read + "s_waitcnt vmcnt(0)" + use, kFail},
      {read + write + "; s_waitcnt lgkmcnt(1)" + use, ""},
      {read + scalar + "s_waitcnt lgkmcnt(1)" + use, kFail},
      {scalar + read + "s_waitcnt lgkmcnt(1); s_mov_b32 s2, s1", kFail},
      {scalar + read + "s_waitcnt lgkmcnt(0); s_mov_b32 s2, s1", ""},
      {"s_load_dwordx2 vcc, s[20:21], 0; s_cbranch_vccz 0", kFail},
      {"ds_bpermute_b32 v1, v41, v0" + use, kFail},
  });
}

TEST(ExecutorWaits, AProductThatComesBeforeAnLdsLoadCanArriveGetsTheOldValue) {
  const auto run = [](const std::string& between) {
    Bench bench;
    const std::string body =
        "v_mov_b32 v1, 1.0; v_mov_b32 v2, 2.0; v_mov_b32 v3, 1.0; ds_write_b32 v41, v2; s_waitcnt 0;"
        "ds_read_b32 v1, v41;" +
        between +
        "; v_mfma_f32_16x16x4_f32 v[4:7], v1, v3, 0; s_waitcnt 0; s_nop 15; v_mov_b32 v5, v1; s_nop 1;"
        "global_store_dwordx2 v41, v[4:5], s[22:23]";
    const std::string found = summary(bench.run(assemble(Arch::Gfx942, {body})));
    return std::tuple(found, std::bit_cast<float>(dword_at(bench.out, 0)),
                      std::bit_cast<float>(dword_at(bench.out, 4)));
  };
  EXPECT_EQ(run("s_nop 0"), std::tuple(kFail, 4, 2));
  EXPECT_EQ(run("s_waitcnt lgkmcnt(0)"), std::tuple("", 8, 2));
  EXPECT_EQ(run(times(20, "s_nop 0") + "s_nop 0"), std::tuple(kHazard, 8, 2));
}

TEST(ExecutorWaits, OverwritingAPendingRegisterIsAHazard) {
  const std::string load = "global_load_dword v1, v[42:43], off;";
  check({
      {load + "v_mov_b32 v1, 0", kHazard, "overwritten"},
      {load + "ds_read_b32 v1, v41", kHazard},
      {load + load, ""},
      {times(2, "s_load_dword s1, s[20:21], 0"), kHazard},
  });
}

TEST(ExecutorWaits, AFullCounterProvesAnOperationDone) {
  const std::string read = "ds_read_b32 v1, v41;";
  const std::string write = "ds_write_b32 v41, v0";
  const std::string load = "global_load_dword v1, v[42:43], off;";
  const std::string other = "global_load_dword v2, v[42:43], off";
  const std::string use = "v_mov_b32 v3, v1";
  check({
      {read + times(14, write) + use, kFail},
      {read + times(15, write) + use, ""},
      {read + times(13, write) + "ds_write_b32 v41, v1", kFail},
      {read + times(14, write) + "ds_write_b32 v41, v1", ""},  // the fifteenth is itself stalled
      {read + times(15, other) + use, kFail},
      {load + times(62, other) + use, kFail},
      {load + times(63, other) + use, ""},
      {"s_load_dword s1, s[20:21], 0;" + times(20, write) + "s_mov_b32 s2, s1", kHazard},
  });
}

TEST(ExecutorWaits, AReadFailsOnlyIfItsLoadCannotHaveArrived) {
  const std::string read = "ds_read_b32 v1, v41;";
  const std::string load = "global_load_dword v1, v[42:43], off;";
  const std::string mfma = "v_mfma_f32_32x32x8_f16 a[0:15], v[4:5], v[6:7], a[0:15]";
  const std::string use = "v_mov_b32 v3, v1";
  check({
      {read + "s_nop 14;" + use, kFail, "sooner than the load can arrive; the margin is 15 issue slots since"},
      {read + "s_nop 15;" + use, kHazard, "covers its load; the margin is 16 issue slots since"},
      {read + times(3, mfma) + use, kHazard, "the margin is 24 issue slots"},
      {read + "s_barrier;" + use, kHazard, "the margin is 1 issue slot and a barrier"},
      {"s_barrier;" + read + use, kFail},
      {load + times(127, "v_nop") + use, kFail},
      {load + times(128, "v_nop") + use, kHazard},
      {load + times(128, "v_nop") + "ds_read_b32 v2, v41; v_add_u32 v3, v1, v2", kFail, "ds_read_b32"},
  });
}

TEST(ExecutorWaits, TheTightestSiteAndItsTightestPassageLead) {
  // The second use is closer on the loop's second round, which skips the padding.
  const auto code = assemble(Arch::Gfx942, {R"(
    ds_read_b32 v1, v41; s_nop 15; s_nop 15; v_mov_b32 v3, v1; s_waitcnt 0; s_mov_b32 s1, 0
    1: ds_read_b32 v2, v41; s_nop 15; s_cmp_eq_u32 s1, 1; s_cbranch_scc1 2f; s_nop 15; s_nop 15
    2: v_mov_b32 v3, v2; s_waitcnt 0; s_add_u32 s1, s1, 1; s_cmp_lt_u32 s1, 3; s_cbranch_scc1 1b)"});
  for (const int threads : {1, 3}) {
    Bench bench;
    bench.launch.grid[0] = 7;
    bench.options.threads = threads;
    const RunReport report = bench.run(code);
    ASSERT_EQ(report.diagnostics.size(), 2U) << details(report);
    EXPECT_EQ(report.diagnostics[0].instruction, "v_mov_b32_e32 v3, v2");
    EXPECT_EQ(report.diagnostics[0].margin, 18);
    EXPECT_EQ(report.diagnostics[0].workgroup, (Dim3{0, 0, 0}));
    EXPECT_EQ(report.diagnostics[1].margin, 32);
  }
}

// CDNA3 manual, 10.2: it increments both counters, is not done until both are decremented, and only 0 is sensible.
TEST(ExecutorWaits, AFlatAccessCountsOnBothCounters) {
  const std::string global = "flat_load_dword v1, v[42:43];";
  const std::string shared =
      "s_mov_b64 s[2:3], src_shared_base; v_mov_b32 v4, 0; v_mov_b32 v5, s3; flat_load_dword v1, v[4:5];";
  const std::string use = ";v_mov_b32 v3, v1";
  check({
      {global + "s_waitcnt vmcnt(0) lgkmcnt(0)" + use, ""},
      {global + "s_waitcnt vmcnt(0)" + use, kHazard},
      {global + "s_waitcnt lgkmcnt(0)" + use, kFail},
      {shared + "s_waitcnt vmcnt(0) lgkmcnt(0)" + use, ""},
      {shared + "s_waitcnt lgkmcnt(0)" + use, kHazard},
      {shared + "s_waitcnt vmcnt(0)" + use, kFail},
      {"ds_read_b32 v1, v41; flat_store_dword v[42:43], v0; s_waitcnt lgkmcnt(1)" + use, kFail},
  });
}

constexpr const char* kAimAtLds = "v_readfirstlane_b32 s1, v41; s_mov_b32 m0, s1; v_xor_b32 v2, 1024, v41;";
constexpr const char* kLoadIntoLds = "buffer_load_dwordx4 v41, s[24:27], 0 offen lds;";

TEST(ExecutorWaits, ALoadIntoLdsMustBeAwaitedByTheWaveThatIssuedIt) {
  const std::string load = std::string(kAimAtLds) + kLoadIntoLds;
  const std::string own = "ds_read_b32 v1, v41";
  const std::string other = "ds_read_b32 v1, v2";
  check(
      {
          {load + "s_waitcnt vmcnt(0);" + own + kStore, ""},
          {load + "s_waitcnt lgkmcnt(0);" + own + kStore, kFail, "buffer_load_dwordx4"},
          {load + own, kHazard},
          {load + times(8, "s_nop 15") + own + kStore, kHazard, "the margin is 128 issue slots since"},
          {load + "s_waitcnt vmcnt(0); s_barrier;" + other + kStore, ""},
          {load + "s_barrier; s_waitcnt vmcnt(0);" + other + kStore, kHazard, "2 issue slots and a barrier"},
      },
      sanitize_two_waves);
}

TEST(ExecutorWaits, ALoadIntoLdsCanOvertakeReadsAndWrites) {
  const std::string own = std::string(kAimAtLds) + "ds_read_b32 v1, v41 offset:12;";
  const std::string other = std::string(kAimAtLds) + "ds_read_b32 v1, v2;";
  const std::string elsewhere = "ds_read_b32 v3, v41 offset:4096";
  const std::string write = std::string(kAimAtLds) + "ds_write_b32 v41, v41;";
  check(
      {
          {own + kLoadIntoLds, kFail, "before any s_waitcnt covers this wave's read"},
          {own + "s_barrier;" + kLoadIntoLds, kFail},
          {own + "s_waitcnt lgkmcnt(0);" + kLoadIntoLds, ""},
          {own + times(14, elsewhere) + kLoadIntoLds, kFail},
          {own + times(15, elsewhere) + kLoadIntoLds, ""},
          {own + "buffer_load_dwordx3 v41, s[24:27], 0 offen lds", ""},  // it skips each fourth dword
          {std::string(kAimAtLds) + kLoadIntoLds + "s_waitcnt 0;" + own + kLoadIntoLds, ""},  // the bytes stay the same
          {other + "s_barrier; s_waitcnt 0;" + kLoadIntoLds, kHazard,
           "passed the barrier without waiting for its read"},
          {other + "s_barrier; s_barrier;" + kLoadIntoLds, kHazard},
          {other + "s_waitcnt 0; s_barrier;" + kLoadIntoLds, ""},
          {other + "s_barrier; s_waitcnt 0; s_barrier;" + kLoadIntoLds, ""},
          {write + kLoadIntoLds, kHazard, "can overtake"},
          {write + "s_waitcnt lgkmcnt(0);" + kLoadIntoLds, ""},
          {own + kLoadIntoLds + "s_waitcnt 0; s_barrier; ds_read_b32 v1, v2; s_waitcnt 0; ds_write_b32 v41, v41",
           "fail missing-wait, hazard race"},
      },
      sanitize_two_waves);
}

}  // namespace
}  // namespace attest::executor
