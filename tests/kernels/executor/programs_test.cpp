// HIP programs compiled by clang, against the same C++ on the host.
#include "kernels/executor/programs.hpp"

#include <fmt/format.h>

#include "attest/reference/support/random.hpp"
#include "kernels/executor/bench.hpp"
#include "kernels/executor/instruction_cases.hpp"

namespace attest::executor {
namespace {

using programs::U64;

constexpr const char* kHip =
    "-x hip -std=c++20 --offload-arch={} --cuda-device-only --no-gpu-bundle-output -nogpulib -nogpuinc "
    "-ffp-contract=off -Itests ";

constexpr const char* kCommon = R"(
#define KERNEL extern "C" __attribute__((global)) void
#define THREAD __builtin_amdgcn_workitem_id_x()
#define ITEM (__builtin_amdgcn_workgroup_id_x() * __builtin_amdgcn_workgroup_size_x() + THREAD)
#define SYNC() __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup"), __builtin_amdgcn_s_barrier(), \
               __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup")
)";

// Uniform arguments send the same program through the scalar unit.
constexpr const char* kPrograms = R"(
#include "kernels/executor/programs.hpp"
using namespace attest::executor::programs;
#define DEFINE(name)                                                                                    \
  KERNEL vector_##name(const U64* in, U64* out) { out[ITEM] = name(in[2 * ITEM], in[2 * ITEM + 1]); }   \
  KERNEL scalar_##name(const U64* __restrict in, U64* __restrict out) {                                 \
    const unsigned i = __builtin_amdgcn_workgroup_id_x();                                               \
    out[i] = name(in[2 * i], in[2 * i + 1]);                                                            \
  }
EACH_PROGRAM(DEFINE)
)";

struct HostProgram {
  const char* name;
  U64 (*function)(U64, U64);
};

#define LIST(name) {#name, programs::name},
constexpr HostProgram kHostPrograms[] = {EACH_PROGRAM(LIST)};
#undef LIST

// The top bits are an exponent to the float programs: often the smallest or the largest.
std::vector<U64> awkward_inputs(size_t count) {
  Random random(7);
  std::vector<U64> inputs(count);
  for (U64& input : inputs) {
    input = random.bits();
    if (random.chance(0.2)) input >>= random.between(1, 20);
    if (random.chance(0.2)) input |= U64{0x7FFF} << 48 & ~(~U64{0} >> random.between(5, 12));
    if (random.chance(0.1)) input &= ~U64{0} << random.between(52, 63);
  }
  return inputs;
}

void check_program(Arch arch, const std::shared_ptr<const CodeObject>& code, const HostProgram& program, bool uniform) {
  const uint32_t items = uniform ? 32 : 1000;
  const std::vector<U64> inputs = awkward_inputs(2 * items);
  Bench bench(arch);
  bench.data = SparseBuffer(8 * inputs.size());
  bench.data.write(0, std::as_bytes(std::span(inputs)));
  bench.launch.arguments.resize(16);
  bench.launch.pointers.resize(2);
  bench.launch.block[0] = uniform ? 1 : 100;
  bench.launch.grid[0] = items / bench.launch.block[0];
  bench.options.sanitize = uniform;
  const std::string symbol = fmt::format("{}_{}", uniform ? "scalar" : "vector", program.name);
  ASSERT_EQ(details(bench.run(code, symbol)), "") << symbol;
  for (uint32_t i = 0; i < items; ++i) {
    const U64 got = dword_at(bench.out, 8 * i) | U64{dword_at(bench.out, 8 * i + 4)} << 32;
    ASSERT_EQ(got, program.function(inputs[2 * i], inputs[2 * i + 1]))
        << fmt::format("{}({:#x}, {:#x})", symbol, inputs[2 * i], inputs[2 * i + 1]);
  }
}

void check_programs(Arch arch, const std::string& options) {
  const auto code = code_object(run_clang(arch, kHip + options, std::string(kCommon) + kPrograms));
  for (const HostProgram& program : kHostPrograms) {
    for (const bool uniform : {false, true}) check_program(arch, code, program, uniform);
  }
}

TEST(ExecutorPrograms, MatchTheHostWhenOptimised) { check_programs(Arch::Gfx942, "-O2"); }

TEST(ExecutorPrograms, MatchTheHostWithPreloadedArguments) {
  check_programs(Arch::Gfx950, "-O3 -mllvm -amdgpu-kernarg-preload-count=4");
}

TEST(ExecutorPrograms, MatchTheHostWhenNotOptimised) { check_programs(Arch::Gfx950, "-O0"); }

constexpr const char* kReduction = R"(
KERNEL reduce(const unsigned* in, unsigned* out) {
  __attribute__((shared)) unsigned tile[256];
  tile[THREAD] = in[in[ITEM] % 512];
  for (unsigned stride = 128; stride >= 64; stride /= 2) {
    SYNC();
    if (THREAD < stride) tile[THREAD] += tile[THREAD + stride];
  }
  SYNC();
  unsigned sum = tile[THREAD % 64];
  for (unsigned stride = 32; stride > 0; stride /= 2) sum += __builtin_amdgcn_ds_bpermute(4 * (THREAD ^ stride), sum);
  if (THREAD == 255) out[__builtin_amdgcn_workgroup_id_x()] = sum;
}
)";

RunReport run_reduction(Bench& bench, const std::vector<std::string>& lines) {
  std::string source;
  for (const std::string& line : lines) source += line + "\n";
  bench.launch.arguments.resize(16);
  bench.launch.pointers.resize(2);
  bench.launch.grid[0] = 2;
  bench.launch.block[0] = 256;
  bench.options.sanitize = true;
  return bench.run(assemble_file(bench.settings.arch, source), "reduce");
}

// A compiler waits only where it must, so each wait and barrier that is taken out is a real fault.
TEST(ExecutorPrograms, EveryWaitAndBarrierOfACompiledKernelIsMissed) {
  const auto lines =
      split(run_clang(Arch::Gfx950, std::string(kHip) + "-O2 -S", std::string(kCommon) + kReduction), "\n");
  Bench whole(Arch::Gfx950);
  ASSERT_EQ(details(run_reduction(whole, lines)), "");
  uint32_t sum = 0;
  for (int i = 256; i < 512; ++i) sum += dword_at(whole.data, dword_at(whole.data, 4 * i) % 512 * 4);
  EXPECT_EQ(dword_at(whole.out, 4), sum);

  int mutants = 0;
  for (size_t i = 0; i < lines.size(); ++i) {
    if (!lines[i].starts_with("\ts_waitcnt") && !lines[i].starts_with("\ts_barrier")) continue;
    std::vector<std::string> mutant = lines;
    mutant[i] = "s_nop 0";
    Bench bench(Arch::Gfx950);
    const std::string found = summary(run_reduction(bench, mutant));
    EXPECT_TRUE(found.find("missing-wait") != std::string::npos || found.find("race") != std::string::npos)
        << "line " << i << ":" << lines[i] << " before" << lines[i + 1];
    ++mutants;
  }
  EXPECT_GE(mutants, 15);
}

}  // namespace
}  // namespace attest::executor
