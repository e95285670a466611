// The two proofs that spare further runs: that no garbage was used, and that no order can matter.
#include <fmt/format.h>

#include "attest/reference/support/random.hpp"
#include "kernels/executor/scenarios.hpp"

namespace attest::executor {
namespace {

TEST(ExecutorProofs, GarbageIsFoundHoweverItTravels) {
  const std::string store = kStore;
  const std::string half_of_v2 = "s_mov_b32 exec_hi, 0; v_mov_b32 v2, 1; s_mov_b32 exec_hi, -1;";
  const std::string only_low = "s_mov_b32 exec_hi, 0;";
  const char* found = "fail uninitialised";
  check(
      {
          {half_of_v2 + "v_add_u32 v1, 1, v2" + store, found},
          {half_of_v2 + only_low + "v_add_u32 v1, 1, v2" + store, ""},
          {half_of_v2 + only_low + "v_readlane_b32 s1, v2, 40; v_mov_b32 v1, s1" + store, found},
          // The same instruction, first on defined lanes alone.
          {half_of_v2 + only_low +
               "1: v_add_u32 v1, 1, v2; s_not_b32 exec_hi, exec_hi; s_cbranch_scc1 1b; s_mov_b64 exec, -1" + store,
           found},
          {"v_mov_b32_sdwa v2, v40 dst_sel:BYTE_0 dst_unused:UNUSED_PRESERVE; v_add_u32 v1, 1, v2" + store, found},
          {"v_fma_f16 v2, v40, v40, v40; v_add_u32 v1, 1, v2" + store, found},
          {"v_mov_b32 v2, 0; v_swap_b32 v9, v2; v_add_u32 v1, 1, v2" + store, found},
          {"v_mov_b32 v2, 0; v_writelane_b32 v9, 1, 0; v_add_u32 v1, v2, v9" + store, found},
          {"ds_write_b16 v41, v40; ds_read_b32 v2, v41; s_waitcnt 0; v_add_u32 v1, 1, v2" + store, found},
          {"ds_read_u16 v2, v41; s_waitcnt 0; v_add_u32 v1, 1, v2" + store, found},
          {"ds_add_u32 v41, v41; ds_read_b32 v2, v41; s_waitcnt 0; v_add_u32 v1, 1, v2" + store, found},
          {"ds_read_b64_tr_b16 v[2:3], v41; s_waitcnt 0; v_add_u32 v1, 1, v2" + store, found},
          {"s_mov_b32 s1, 0; s_bitset1_b32 s50, s1; s_lshr_b32 s1, s50, 8; v_mov_b32 v1, s1" + store, found},
      },
      sanitize);
}

// Each wave's outputs, after a body in which v2 is the other wave's v41 and v3 is common to both.
struct Outcome {
  bool is_order_free;
  SparseBuffer out;
};

std::string with_frame(const std::string& body) {
  return "v_xor_b32 v2, 1024, v41; v_and_b32 v3, 1023, v41; v_mov_b32 v1, 0; v_mov_b32 v4, 0; ds_write_b32 v41, v4; "
         "ds_write_b32 v41, v4 offset:4096; s_waitcnt 0; s_barrier;" +
         body + "; s_waitcnt 0; s_barrier; ds_read_b32 v4, v41; s_waitcnt 0; v_lshl_add_u32 v1, v1, 8, v4" + kStore;
}

Outcome outcome_of(const std::shared_ptr<const CodeObject>& code, size_t kernel, Schedule schedule) {
  Bench bench(Arch::Gfx950);
  sanitize_two_waves(bench);
  bench.options.schedule = schedule;
  const bool is_order_free = bench.run(code, kernel).is_order_free;
  return {is_order_free, bench.out};
}

TEST(ExecutorProofs, OrderIsFreeOnlyIfNoWaveMeetsAnothersChange) {
  const std::vector<std::pair<std::string, bool>> cases{
      {"ds_write_b32 v41, v40; s_waitcnt 0; s_barrier; ds_read_b32 v1, v2", true},
      {"ds_write_b32 v3, v4; ds_read_b32 v1, v3", true},  // what is there already
      {"ds_write_b32 v41, v40; ds_read_b32 v1, v2", false},
      // Wave 0 writes what is there and wave 1 changes it, which the race check lets pass.
      {"v_lshrrev_b32 v4, 6, v40; ds_write_b32 v3, v4", false},
      {"ds_add_u32 v3, v40", false},
      {"global_store_dword v41, v40, s[28:29]; s_barrier; global_load_dword v1, v2, s[28:29]", true},
      {"global_store_dword v3, v3, s[28:29]", false},
      {"global_atomic_add v3, v40, s[28:29]", false},
  };
  std::vector<std::string> bodies;
  bodies.reserve(cases.size());
  for (const auto& [body, is_free] : cases) bodies.push_back(with_frame(body));
  const auto code = assemble(Arch::Gfx950, bodies);
  for (size_t i = 0; i < cases.size(); ++i) {
    EXPECT_EQ(outcome_of(code, i, Schedule::Fair).is_order_free, cases[i].second) << cases[i].first;
  }
}

TEST(ExecutorProofs, EveryOrderAgreesWhereTheProofHolds) {
  Random random(17);
  std::vector<std::string> bodies(300);
  for (std::string& body : bodies) {
    for (int step = 0; step < 4; ++step) {
      const std::string place = random.pick({"v41", "v41", "v2", "v3"});
      const std::string value = random.pick({"v40", "v4", "v1"});
      const int offset = random.pick({0, 0, 4096});
      body += random.pick<std::string>(
          {fmt::format("ds_write_b32 {}, {} offset:{};", place, value, offset),
           fmt::format("ds_write_b8 {}, {} offset:{};", place, value, offset + random.between(0, 3)),
           fmt::format("ds_read_b32 v1, {} offset:{}; s_waitcnt 0;", place, offset), "s_waitcnt 0; s_barrier;"});
    }
    body = with_frame(body.append("s_nop 0"));
  }
  const auto code = assemble(Arch::Gfx950, bodies);
  int proved = 0;
  int varying = 0;
  for (size_t i = 0; i < bodies.size(); ++i) {
    const Outcome fair = outcome_of(code, i, Schedule::Fair);
    bool varies = false;
    for (const Schedule other : {Schedule::Ascending, Schedule::Descending, Schedule::Shuffled}) {
      varies = varies || outcome_of(code, i, other).out != fair.out;
    }
    EXPECT_FALSE(fair.is_order_free && varies) << bodies[i];
    proved += fair.is_order_free ? 1 : 0;
    varying += varies ? 1 : 0;
  }
  EXPECT_GT(proved, 50);
  EXPECT_GT(varying, 50);
}

}  // namespace
}  // namespace attest::executor
