// Traces and source lines, on kernels whose every value is known.
#include <gmock/gmock.h>

#include "attest/kernels/tracing/trace.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/random.hpp"
#include "kernels/executor/bench.hpp"

namespace attest::executor {
namespace {

using testing::ElementsAre;

// Two launches of three workgroups of two waves.
Trace trace_of(const std::shared_ptr<const CodeObject>& code, const TraceRequest& request) {
  Bench bench;
  bench.launch.code = code;
  bench.launch.symbol = "k0";
  bench.launch.grid[0] = 3;
  bench.launch.block[0] = 128;
  const std::array launches{bench.launch, bench.launch};
  return trace_run(request, *open_executor(bench.settings),
                   [&](Device& device) { device.run(bench.bindings, launches, {}); });
}

WatchedBytes out_at(int64_t offset) { return {BufferId::tensor(2), offset, 4}; }

TEST(ExecutorTracer, ListsTheWritersOfSomeBytesInOrder) {
  const auto code = assemble(Arch::Gfx942, {"global_atomic_add v41, v40, s[22:23]"});
  const Trace trace = trace_of(code, {.bytes = out_at(16 * 70), .max_stores = 3});
  EXPECT_EQ(trace.store_count, 6U);
  ASSERT_EQ(trace.stores.size(), 3U);
  EXPECT_EQ(trace.stores[1].by, (WaveId{0, {1, 0, 0}, 1}));
  EXPECT_EQ(trace.stores[1].after, 140U);
  EXPECT_EQ(trace.stores[2].by, (WaveId{1, {2, 0, 0}, 1}));
  EXPECT_EQ(trace.stores[2].after, 420U);
  EXPECT_EQ(trace.stores[2].lane, 6);
  EXPECT_EQ(trace.stores[2].instruction.text, "global_atomic_add v41, v40, s[22:23]");
  for (const int64_t beside : {-4, 4}) EXPECT_EQ(trace_of(code, {.bytes = out_at(16 * 70 + beside)}).store_count, 0U);
  EXPECT_EQ(trace_of(code, {.bytes = WatchedBytes()}).store_count, 0U);
}

TEST(ExecutorTracer, SeesWritesOutsideTheBuffers) {
  const auto code = assemble(Arch::Gfx942, {"global_store_dword v41, v40, s[22:23] offset:-32; v_mov_b64 v[2:3], 0;"
                                            "global_store_dword v[2:3], v40, off"});
  const Store before = trace_of(code, {.bytes = out_at(-16)}).stores.at(0);
  EXPECT_EQ(before.lane, 1);
  EXPECT_EQ(before.after, std::nullopt);
  EXPECT_EQ(trace_of(code, {.bytes = WatchedBytes()}).stores.at(0).address, 0U);
}

TEST(ExecutorTracer, ReadsAWavesStateBeforeEachHit) {
  const auto code = assemble(Arch::Gfx942, {R"(
    v_accvgpr_write_b32 a3, v41; ds_write_b32 v41, v40; s_mov_b32 m0, 77; s_mov_b32 s40, 0; s_mov_b64 exec, 5; s_waitcnt 0
    1: global_store_dword v41, v40, s[22:23]; s_add_u32 s40, s40, 1; s_cmp_lt_u32 s40, 5; s_cbranch_scc1 1b)"});
  const uint64_t store = trace_of(code, {.bytes = out_at(0)}).stores.at(0).instruction.address;
  TraceRequest request{.wave = WaveId{1, {2, 0, 0}, 1},
                       .breakpoints = {{"", store, store}},
                       .watches = parse_watches("v[40:41],a3,s30,s40,exec,m0,scc,lds:0x410+4"),
                       .max_hits = 3};
  const Trace trace = trace_of(code, request);
  EXPECT_EQ(trace.hit_count, 5U);
  ASSERT_EQ(trace.hits.size(), 3U);
  EXPECT_FALSE(trace.hits[0].stores);
  const auto& words = trace.hits[2].words;
  EXPECT_EQ(words[0][9], 73U);
  EXPECT_EQ(words[0][64 + 9], 16U * 73);
  EXPECT_EQ(words[1][9], 16U * 73);
  EXPECT_THAT(std::span(words).subspan(2), ElementsAre(ElementsAre(2), ElementsAre(2), ElementsAre(5, 0),
                                                       ElementsAre(77), ElementsAre(1), ElementsAre(65)));
  for (const char* absent : {"v128", "a64", "lds:8190", "lds:0xfffffffc+8"}) {
    request.watches = parse_watches(absent);
    EXPECT_THROW(trace_of(code, request), InputError) << absent;
  }
  request = {.wave = WaveId(), .breakpoints = {{"", store + 4, store + 4}}};
  EXPECT_THROW(trace_of(code, request), InputError);
}

TEST(ExecutorTracer, RefusesMalformedLists) {
  for (const char* text : {"v", "v256", "s[7:4]", "s102", "x1", "v1,,v2", "lds:0+3", "lds:0+8192", "v-1"}) {
    EXPECT_THROW(parse_watches(text), InputError) << text;
  }
  for (const char* text : {"here", "0x20-0x10", "a.hip:", ":3", "0x"}) {
    EXPECT_THROW(parse_breakpoints(text), InputError) << text;
  }
}

constexpr const char* kInlining = R"(#line 1 "lib/k.hip"
  __attribute__((device, always_inline)) inline void put(int* p, int value) {
    *p = value;
  }
  extern "C" __attribute__((global)) void k0(int*, int* out) {
    put(out, 7);
  })";

std::shared_ptr<const CodeObject> compile(const std::string& options) {
  return code_object(run_clang(
      Arch::Gfx942,
      "-x hip -O2 -c --cuda-device-only --no-gpu-bundle-output -nogpulib -nogpuinc --offload-arch={} " + options,
      kInlining));
}

TEST(ExecutorSourceLines, GiveTheInnermostFrameAndItsCallers) {
  const auto source_of_store = [](const std::string& options) {
    return trace_of(compile(options), {.bytes = out_at(0)}).stores.at(0).instruction.source;
  };
  for (const char* options : {"-g", "-gdwarf-4", "-gline-tables-only", "-g -gz"}) {
    const SourceChain chain = source_of_store(options);
    EXPECT_EQ(place_of(chain), "lib/k.hip:2") << options;
    EXPECT_EQ(describe(chain), "  at lib/k.hip:2 in put\n  inlined at lib/k.hip:5 in k0\n") << options;
  }
  EXPECT_TRUE(source_of_store("").empty());
  EXPECT_EQ(place_of({{"a.hip", 0}, {"b.hip", 9}}), "b.hip:9");
}

TEST(ExecutorSourceLines, SurviveDamagedDebugInformation) {
  const auto code = compile("-g");
  const uint64_t store = trace_of(code, {.bytes = out_at(0)}).stores.at(0).instruction.address;
  Random random(11);
  int intact = 0;
  for (int round = 0; round < 500; ++round) {
    std::string image = code->image;
    for (int i = 0; i < 6; ++i) image[random.between(0, image.size() - 1)] ^= 1 << random.between(0, 7);
    intact += place_of(source_at(*code_object(image), store)) == "lib/k.hip:2" ? 1 : 0;
  }
  EXPECT_GT(intact, 0);
  EXPECT_LT(intact, 500);
}

}  // namespace
}  // namespace attest::executor
