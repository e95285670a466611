// The executor as a Device: launches, placement, schedules, threads and coverage.
#include <set>
#include <thread>

#include "attest/reference/support/error.hpp"
#include "attest/reference/support/random.hpp"
#include "kernels/executor/bench.hpp"

namespace attest::executor {
namespace {

// Each wave appends its workgroup and its first thread to a list in `out`, after a long stretch of other work.
constexpr const char* kSignIn = R"(
  .rept 40; s_nop 0; .endr
  s_mov_b64 exec, 1; v_mov_b32 v1, 0; v_mov_b32 v2, 4
  global_atomic_add v3, v1, v2, s[22:23] sc0; s_waitcnt 0
  v_lshl_or_b32 v4, s30, 16, v40
  global_store_dword v3, v4, s[22:23] offset:4
)";

std::vector<uint32_t> arrivals(const Bench& bench) {
  std::vector<uint32_t> list;
  for (uint32_t offset = 0; offset < dword_at(bench.out, 0); offset += 4)
    list.push_back(dword_at(bench.out, 4 + offset));
  return list;
}

TEST(ExecutorDevice, OpensByName) {
  EXPECT_EQ(open_device("cpu", "gfx950")->name(), "cpu");
  EXPECT_THROW(open_device("cpu", "gfx90a"), InputError);
  EXPECT_THROW(open_device("abacus", "gfx942"), InputError);
}

TEST(ExecutorDevice, RefusesWhatHipWould) {
  const auto code = assemble(Arch::Gfx942, {"s_nop 0"});
  const auto refusal = [&](void (*change)(Bench&)) {
    Bench bench;
    change(bench);
    const RunReport report = bench.run(code);
    EXPECT_EQ(summary(report), report.diagnostics.empty() ? "" : "fail crash");
    return details(report);
  };
  const auto mentions = [](const std::string& text, const char* part) { return text.find(part) != std::string::npos; };
  EXPECT_EQ(refusal([](Bench& b) { b.launch.block = {32, 32, 1}; }), "");
  EXPECT_PRED2(mentions, refusal([](Bench& b) { b.launch.block = {32, 33, 1}; }), "1056 threads");
  EXPECT_PRED2(mentions, refusal([](Bench& b) { b.launch.grid[1] = 0; }), "axis y");
  EXPECT_PRED2(mentions, refusal([](Bench& b) { b.launch.grid[0] = 1 << 26; }), "axis x");
  EXPECT_EQ(refusal([](Bench& b) { b.launch.dynamic_lds_bytes = 57344; }), "");
  EXPECT_PRED2(mentions, refusal([](Bench& b) { b.launch.dynamic_lds_bytes = 57345; }), "LDS");
  EXPECT_PRED2(mentions, refusal([](Bench& b) { b.settings.arch = Arch::Gfx950; }), "for gfx942, not gfx950");
  EXPECT_PRED2(mentions, refusal([](Bench& b) { b.bindings.pop_back(); }), "no bound buffer");
  EXPECT_PRED2(mentions, details(Bench().run(code, "absent")), "no kernel absent");
  EXPECT_PRED2(mentions, details(Bench().run(code_object("#!/bin/sh"))), "does not load");
}

TEST(ExecutorDevice, SurvivesDamagedCodeObjects) {
  const std::string image = assemble(Arch::Gfx942, {kSignIn})->image;
  Random random(3);
  int refused = 0;
  for (int round = 0; round < 300; ++round) {
    std::string damaged = image.substr(0, round % 10 == 0 ? random.between(8, image.size()) : image.size());
    for (int i = 0; i < 12; ++i) damaged[random.between(0, damaged.size() - 1)] ^= 1 << random.between(0, 7);
    Bench bench;
    bench.settings.wave_budget = 1000;
    refused += bench.run(std::make_shared<CodeObject>(CodeObject{"damaged.co", damaged})).diagnostics.empty() ? 0 : 1;
  }
  EXPECT_GE(refused, 30);
}

TEST(ExecutorDevice, NumbersThreadsAndWorkgroupsAlongThreeAxes) {
  const auto code = assemble(Arch::Gfx942, {R"(
    v_cmpx_eq_u32 vcc, 4 | 2 << 10 | 6 << 20, v40; v_mov_b32 v1, 0
    s_lshl_b32 s31, s31, 4; s_lshl_b32 s32, s32, 8; v_mov_b32 v2, s30; v_or_b32 v2, s31, v2; v_or_b32 v2, s32, v2
    global_atomic_add v1, v2, s[22:23])"});
  Bench bench;
  bench.launch.block = {5, 3, 7};
  bench.launch.grid = {2, 3, 4};
  bench.launch.workgroups = {{1, 2, 3}, {0, 1, 2}, {1, 2, 3}};
  EXPECT_EQ(details(bench.run(code)), "");
  EXPECT_EQ(dword_at(bench.out, 0), 0x321 + 0x210);
}

TEST(ExecutorDevice, PlacesBuffersAsAsked) {
  const auto code = assemble(Arch::Gfx942, {"v_mov_b64 v[2:3], s[20:21]; global_store_dwordx2 v41, v[2:3], s[22:23]"});
  for (uint64_t seed = 0; seed < 40; ++seed) {
    Bench bench;
    bench.bindings[0].alignment = 16;
    bench.options.seed = seed;
    bench.options.placement = {.exact_alignment = seed % 2 == 1, .straddle = seed % 4 >= 2};
    ASSERT_EQ(details(bench.run(code)), "");
    const uint64_t low = dword_at(bench.out, 0);
    EXPECT_GT(dword_at(bench.out, 4), 0x1000U);
    EXPECT_EQ(low % 16, 0U);
    EXPECT_TRUE(!bench.options.placement.exact_alignment || low % 32 == 16);
    EXPECT_EQ(low + Bench::kDataBytes > uint64_t{1} << 32, bench.options.placement.straddle);
  }
}

TEST(ExecutorDevice, AHugeBufferCostsOnlyThePagesTouched) {
  Bench bench;
  bench.out = SparseBuffer(uint64_t{64} << 30);
  const auto code =
      assemble(Arch::Gfx942, {"s_add_u32 s23, s23, 9; global_store_dword v41, v40, s[22:23] offset:4094"});
  EXPECT_EQ(details(bench.run(code)), "");
  EXPECT_EQ(dword_at(bench.out, (uint64_t{9} << 32) + 4094), 0U);
  EXPECT_EQ(dword_at(bench.out, (uint64_t{9} << 32) + 4094 + 16 * 63), 63U);
  EXPECT_EQ(bench.out.touched_pages().size(), 2U);
}

TEST(ExecutorDevice, SchedulesDecideTheOrderOfWavesAndWorkgroups) {
  const auto code = assemble(Arch::Gfx942, {kSignIn, std::string("v_cmp_eq_u32 vcc, 0, v40; s_cbranch_vccz 100;"
                                                                 ".rept 100; s_nop 0; .endr") +
                                                         kSignIn});
  const auto order = [&](Schedule schedule, size_t kernel, uint64_t seed = 0) {
    Bench bench;
    bench.launch.grid[0] = 2;
    bench.launch.block[0] = 128;
    bench.options = {.threads = 2, .seed = seed, .schedule = schedule};
    bench.run(code, kernel);
    return arrivals(bench);
  };
  using List = std::vector<uint32_t>;
  EXPECT_EQ(order(Schedule::Fair, 1), (List{64, 0, 0x10040, 0x10000})) << "the wave with less to do arrives first";
  EXPECT_EQ(order(Schedule::Ascending, 1), (List{0, 64, 0x10000, 0x10040}));
  EXPECT_EQ(order(Schedule::Descending, 0), (List{0x10040, 0x10000, 64, 0}));
  std::set<List> shuffles;
  for (uint64_t seed = 0; seed < 60; ++seed) shuffles.insert(order(Schedule::Shuffled, 0, seed));
  EXPECT_EQ(shuffles.size(), 8U);
  EXPECT_EQ(order(Schedule::Shuffled, 0, 5), order(Schedule::Shuffled, 0, 5));
}

TEST(ExecutorDevice, ReportsTheSameOnAnyNumberOfThreads) {
  const std::string work = "v_lshl_add_u32 v1, s30, 10, v41; global_store_dword v1, v1, s[22:23];";
  const auto code = assemble(Arch::Gfx942, {work, work + "s_cmp_lt_u32 s30, 70; s_cbranch_scc1 1; s_trap 2"});
  for (const size_t kernel : {0, 1}) {
    Bench one;
    one.launch.grid[0] = 100;
    const RunReport expected = one.run(code, kernel);
    EXPECT_EQ(expected.diagnostics.at(0).workgroup[0], 64U);
    Bench many;
    many.launch.grid[0] = 100;
    many.options.threads = 4;
    const RunReport report = many.run(code, kernel);
    EXPECT_EQ(details(report), details(expected));
    EXPECT_EQ(report.diagnostics.back().workgroup, expected.diagnostics.back().workgroup);
    EXPECT_EQ(report.instructions, expected.instructions);
    EXPECT_TRUE(many.out == one.out);
  }
}

TEST(ExecutorDevice, DevicesOnSeveralThreadsShareACodeObject) {
  const auto code = assemble(Arch::Gfx942, {kSignIn});
  std::array<Bench, 4> benches{Bench(), Bench(), Bench(), Bench()};
  {
    std::vector<std::jthread> threads;
    threads.reserve(benches.size());
    for (Bench& bench : benches) threads.emplace_back([&] { bench.run(code); });
  }
  for (const Bench& bench : benches) EXPECT_EQ(arrivals(bench).size(), 1U);
}

TEST(ExecutorDevice, CoversTheBlocksThatRanAndIgnoresDeadCode) {
  const auto code =
      assemble(Arch::Gfx942, {"s_cmp_eq_u32 s30, 0; s_cbranch_scc1 1f; s_nop 0; s_branch 1f; s_trap 2; 1:"});
  Bench bench;
  EXPECT_EQ(bench.run(code).coverage.at("test.co"), (std::vector{true, false, true}));
  bench.launch.grid[0] = 2;
  EXPECT_EQ(bench.run(code).coverage.at("test.co"), (std::vector{true, true, true}));
}

TEST(ExecutorDevice, LeavesTheHostsFloatModeAlone) {
  Bench().run(assemble(Arch::Gfx942, {"s_trap 2"}));
  const volatile float tiny = 0x1p-140F;
  EXPECT_GT(tiny * 2, 0.0F);
}

}  // namespace
}  // namespace attest::executor
