// Races for LDS and for device memory.
#include <fmt/format.h>

#include "kernels/executor/scenarios.hpp"

namespace attest::executor {
namespace {

TEST(ExecutorRaces, LdsAccessesOfTwoWavesNeedAWaitAndABarrier) {
  const std::string write = "v_xor_b32 v2, 1024, v41; ds_write_b32 v41, v40;";
  const std::string sync = "s_waitcnt 0; s_barrier;";
  const std::string read = "ds_read_b32 v1, v2;";
  const std::string halves = "v_and_b32 v2, 1023, v41; v_lshrrev_b32 v3, 6, v40; v_lshl_add_u32 v3, v3, 1, v2;";
  const char* race = "hazard race";
  check(
      {
          {write + sync + read, ""},
          {write + "s_waitcnt 0;" + read, race, "no barrier"},
          {write + "s_barrier;" + read, race, "without waiting"},
          {write + "ds_read_b32 v1, v41", ""},
          {write + sync + read + "ds_write_b32 v41, v41", race, "read it"},
          {write + sync + read + sync + "ds_write_b32 v41, v41", ""},
          {halves + "ds_write_b32 v2, v40", race, "writes LDS"},
          {halves + "ds_write_b32 v2, v2", ""},  // both write the same values
          {halves + "ds_write_b16 v3, v40; ds_read_u16 v1, v3", ""},
          {halves + "ds_add_u32 v2, v40", ""},
          {halves + "ds_add_u32 v2, v40; ds_read_b32 v1, v2", race},
          {write + sync + read + "s_nop 9; s_waitcnt 0; ds_write_b32 v41, v41", race, "the margin is 11 issue slots"},
          // More accesses than the monitor lists at once.
          {write + times(600, "ds_write_b32 v41, v40 offset:4096") + "s_waitcnt 0;" + read, race, "no barrier"},
          {write + sync + read + times(600, "ds_read_b32 v4, v41 offset:4096; s_waitcnt 0") + "ds_write_b32 v41, v41",
           race, "read it"},
          // CDNA3 manual, S_BARRIER: it waits only for the waves that survive.
          {"v_cmp_gt_u32 vcc, 64, v40; s_cbranch_vccz 1; s_barrier", ""},
      },
      sanitize_two_waves);
}

constexpr const char* kHazard = "hazard race";
constexpr const char* kFail = "fail race";

void sanitize_two_workgroups(Bench& bench) {
  sanitize(bench);
  bench.launch.grid[0] = 2;
  bench.options.threads = 2;
}

// Workgroup 0 does the one and workgroup 1 the other. v1 is 0, v2 is 1, and v3 is 1 plus the workgroup.
std::string in_turn(const std::string& first, const std::string& second) {
  return fmt::format(
      "v_mov_b32 v1, 0; v_mov_b32 v2, 1; v_add_u32 v3, s30, v2; s_cmp_eq_u32 s30, 0; s_cbranch_scc0 1f; {}; s_endpgm; "
      "1: {}",
      first, second);
}

TEST(ExecutorRaces, WavesOfAWorkgroupNeedABarrierForDeviceMemory) {
  const std::string write = "v_xor_b32 v2, 1024, v41; global_store_dword v41, v40, s[28:29];";
  const std::string read = "global_load_dword v1, v2, s[28:29];";
  check(
      {
          {write + "s_barrier;" + read + kStore, ""},
          {write + "s_waitcnt 0;" + read, kHazard, "no barrier orders that with wave"},
          {write + "global_load_dword v1, v41, s[28:29]" + kStore, ""},
          {write + "s_barrier;" + read + "global_store_dword v41, v41, s[28:29]", kHazard, "which reads it"},
          {write + "s_barrier;" + read + "s_barrier; global_store_dword v41, v41, s[28:29]", ""},
          // Both waves read a dword, and then the first of them writes it.
          {"v_mov_b32 v2, 0; global_load_dword v1, v2, s[20:21]; s_nop 0;" + times(20, "v_nop") +
               "v_cmpx_eq_u32 vcc, 0, v40; global_store_dword v2, v2, s[20:21]",
           kHazard},
      },
      sanitize_two_waves);
}

TEST(ExecutorRaces, WorkgroupsMustNotShareBytesThatOneOfThemChanges) {
  const std::string own = "global_store_dword v41, v3, s[22:23]";
  const std::string to_workspace = "global_store_dword v41, v3, s[28:29]";
  const std::string same = "global_store_dword v41, v2, s[22:23]";
  const std::string read = "global_load_dword v4, v41, s[22:23]";
  const std::string sum = "v_cvt_f32_u32 v3, v3; global_atomic_add_f32 v41, v3, s[22:23]";
  check(
      {
          {in_turn(own, own + " offset:4"), ""},
          {in_turn(own, own), kFail, "byte 0 of out, and no hand-off orders that with wave 0 of workgroup (0,0,0)"},
          {in_turn(to_workspace, to_workspace), kHazard, "partial sums"},
          {in_turn(same, same), ""},
          {in_turn("global_store_short v41, v3, s[22:23]", "global_store_short v41, v3, s[22:23] offset:2"), ""},
          {in_turn("global_store_dword v41, v3, s[22:23] offset:1", "global_store_byte v41, v3, s[22:23] offset:4"),
           kFail, "byte 4 of"},
          {in_turn(read, read), ""},
          {in_turn(own, read), kHazard, "reads byte 0"},
          {in_turn(read, own), kHazard, "which reads it"},
          {in_turn(own, "s_load_dword s1, s[22:23], 0"), kHazard},
          {in_turn(own, read + "; s_waitcnt 0; global_store_dword v41, v4, s[22:23] offset:4"), kFail,
           "an output changes"},
          {in_turn(sum, sum), ""},
          {in_turn("global_store_dword v41, v1, s[22:23]; s_waitcnt 0;" + sum, sum), kFail, "updates byte 0"},
          {in_turn(own, "global_atomic_add_f32 v41, v1, s[22:23]"), ""},  // it adds zero
          {in_turn(own + " sc1", own + " sc1"), kFail},
          {in_turn(own, own + "; ds_read_b32 v4, v41; v_and_b32 v4, 0, v4"), "fail missing-wait, fail race"},
          {in_turn(own, own + "; global_store_dword v41, v9, s[22:23] offset:8"), "fail race, fail uninitialised",
           "v9"},
      },
      sanitize_two_workgroups);
  check({{in_turn(own, own), ""}}, [](Bench& bench) { bench.launch.grid[0] = 2; });
}

TEST(ExecutorRaces, AHandOffThroughAFlagOrdersWorkgroups) {
  const std::string write = "global_store_dword v41, v3, s[28:29];";
  const std::string fence = "buffer_wbl2 sc1; s_waitcnt vmcnt(0);";
  const std::string count = "global_atomic_add v1, v2, s[22:23]";
  const std::string raise = "global_store_dword v1, v2, s[22:23] sc1";
  const std::string take = "global_atomic_add v5, v1, v1, s[22:23] sc0";
  const std::string poll = "global_load_dword v5, v1, s[22:23] sc1";
  const std::string read = "; s_waitcnt 0; buffer_inv sc1; global_load_dword v4, v41, s[28:29]";
  check(
      {
          {in_turn(write + fence + count, take + read), ""},
          {in_turn(write + fence + raise, poll + read), ""},
          {in_turn(write + fence + count, poll + read), ""},
          {in_turn(write + count, take + read), kHazard},  // the flag can overtake the data
          {in_turn(count + ";" + write + fence, take + read), kHazard},
          {in_turn(write + fence + count, count + read), kHazard},  // the flag is never read
          {in_turn(write + fence + count, "global_load_dword v5, v1, s[22:23] offset:4 sc1" + read), kHazard},
          {in_turn(write + fence + count, "global_load_dword v5, v1, s[22:23]" + read), kHazard},
      },
      sanitize_two_workgroups);
}

// Each workgroup leaves a partial result and counts itself. The last to arrive reads them all.
TEST(ExecutorRaces, AHandOffCoversTheWavesThatBarriersJoinToIt) {
  const auto reduction = [](const std::string& before, const std::string& after) {
    return "v_lshlrev_b32 v1, 2, v40; v_lshl_add_u32 v2, s30, 9, v1; global_store_dword v2, v40, s[28:29];" + before +
           "v_mov_b32 v3, 0; v_mov_b32 v4, 1; v_cmpx_eq_u32 vcc, 0, v40; s_cbranch_execz 1f;"
           "global_atomic_add v5, v3, v4, s[22:23] sc0; s_waitcnt 0; 1: s_mov_b64 exec, -1;" +
           after +
           "s_cmp_eq_u32 s30, 2; s_cbranch_scc0 2f; global_load_dword v6, v1, s[28:29];"
           "global_load_dword v7, v1, s[28:29] offset:512; 2:";
  };
  check(
      {
          {reduction("s_waitcnt 0; s_barrier;", "s_barrier;"), ""},
          {reduction("s_barrier; buffer_wbl2 sc1; s_waitcnt 0;", "s_barrier;"), ""},
          {reduction("s_barrier;", "s_barrier;"), kHazard},
          {reduction("s_waitcnt 0;", "s_barrier;"), kHazard},
          {reduction("s_waitcnt 0; s_barrier;", ""), kHazard},
      },
      [](Bench& bench) {
        sanitize_two_waves(bench);
        bench.launch.grid[0] = 3;
      });
}

TEST(ExecutorRaces, HandOffsChain) {
  // Workgroup n reads flag n - 1 and raises flag n, and the last reads what the first wrote.
  const auto chain = [](const std::string& middle_reads) {
    return "v_mov_b32 v1, s30; v_lshlrev_b32 v1, 2, v1; s_cmp_eq_u32 s30, 0; s_cbranch_scc0 1f;"
           "global_store_dword v41, v40, s[28:29]; s_branch 2f; 1: s_cmp_eq_u32 s30, " +
           middle_reads +
           "; s_cbranch_scc1 2f;"
           "global_load_dword v5, v1, s[22:23] offset:-4 sc1; 2: s_waitcnt 0; global_store_dword v1, v1, s[22:23] sc1;"
           "s_cmp_eq_u32 s30, 2; s_cbranch_scc0 3f; global_load_dword v4, v41, s[28:29]; 3:";
  };
  check({{chain("9"), ""}, {chain("1"), kHazard}}, [](Bench& bench) {
    sanitize(bench);
    bench.launch.grid[0] = 3;
  });
}

TEST(ExecutorRaces, AreTheSameOnAnyNumberOfThreadsAndInLongLogs) {
  // Workgroups from the third on write what the third writes, after more reads than one log holds.
  const auto code = assemble(Arch::Gfx942, {R"(
    s_mov_b32 s1, 0; 1: global_load_dword v1, v41, s[20:21]; s_add_u32 s1, s1, 1; s_cmp_lt_u32 s1, 17000; s_cbranch_scc1 1b
    s_min_u32 s1, s30, 2; v_lshl_add_u32 v2, s1, 2, v41; v_mov_b32 v3, s30; global_store_dword v2, v3, s[28:29])"});
  for (const int threads : {1, 3}) {
    Bench bench;
    bench.launch.grid[0] = 5;
    bench.options = {.threads = threads, .sanitize = true};
    const RunReport report = bench.run(code);
    ASSERT_EQ(summary(report), kHazard);
    EXPECT_EQ(report.diagnostics[0].workgroup, (Dim3{3, 0, 0}));
    EXPECT_EQ(report.diagnostics[0].byte_offset, 8);
    EXPECT_EQ(report.diagnostics[0].buffer, bench.bindings[2].id);
  }
}

}  // namespace
}  // namespace attest::executor
