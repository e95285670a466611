// Kernels are decoded one by one, and their blocks are numbered without the disassembler.
#include "attest/kernels/executor/program.hpp"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <set>
#include <thread>

#include "attest/kernels/executor/basic_blocks.hpp"
#include "attest/kernels/listing.hpp"
#include "attest/reference/support/files.hpp"
#include "kernels/executor/bench.hpp"

namespace attest::executor {
namespace {

// The first address of each reachable block, by what LLVM decoded.
std::set<uint32_t> leaders_of(const LoadedCode& code, const Program& program) {
  std::vector<const Instruction*> pending{program.find(program.kernel.entry)};
  for (const CodeRange range : code.function_code) pending.push_back(program.find(range.begin));
  std::set<uint32_t> leaders;
  while (!pending.empty()) {
    const Instruction* at = pending.back();
    pending.pop_back();
    if (at->opcode->name.empty() && at->opcode->is(kEndsFlow)) continue;  // the mark at a function's end
    if (!leaders.insert(at->address).second) continue;
    while (!at->opcode->is(kBranches | kEndsFlow)) ++at;
    if (at->opcode->is(kBranches)) pending.push_back(at + 1 + at->offset);
    if (!at->opcode->is(kEndsFlow)) pending.push_back(at + 1);
  }
  return leaders;
}

void expect_llvms_blocks(const CodeObject& object) {
  const auto code = load_code(object);
  ASSERT_FALSE(code->kernels.empty());
  for (size_t kernel = 0; kernel < code->kernels.size(); ++kernel) {
    const Program& program = *code->programs()[kernel];
    std::set<uint32_t> scanned;
    for (const CodeRange block : basic_blocks(*code, kernel)) {
      EXPECT_EQ(program.find(block.begin)->block, scanned.size());
      scanned.insert(block.begin);
    }
    EXPECT_EQ(scanned, leaders_of(*code, program)) << object.name << " " << program.kernel.symbol;
  }
}

TEST(ExecutorProgram, FindsTheBlocksThatTheDisassemblerShows) {
  // Each second word would end the kernel if it were taken for an instruction.
  std::vector<std::string> bodies;
  for (const std::string text : {"s_mov_b32 s0, END",
                                 "s_add_u32 s0, s1, END",
                                 "s_add_u32 s0, END, s1",
                                 "s_cmp_eq_u32 s0, END",
                                 "s_cmp_eq_u32 END, s0",
                                 "s_setreg_imm32_b32 hwreg(1, 4, 2), END",
                                 "v_mov_b32 v0, END",
                                 "v_add_f32 v0, END, v1",
                                 "v_cmp_eq_u32 vcc, END, v0",
                                 "v_fmaak_f32 v0, v1, v2, END",
                                 "v_fmamk_f32 v0, v1, END, v2",
                                 "s_movk_i32 s0, 0xFF",
                                 "v_mov_b32_dpp v0, v0 row_shl:1 row_mask:0xb",
                                 "v_mov_b32_sdwa v0, v1 dst_sel:BYTE_1",
                                 "s_nop 0xFF",
                                 "v_fma_f32 v0, v1, v2, v3",
                                 "ds_read_b32 v0, v1",
                                 "s_setpc_b64 s[0:1]",
                                 "s_trap 2",
                                 "s_endpgm"}) {
    bodies.push_back(".set END, 0xBF810000;" + text + "; s_cbranch_scc0 1f; s_nop 0; 1: s_cbranch_execz 1b");
  }
  for (const Arch arch : kBothArchs) {
    expect_llvms_blocks(*assemble(arch, bodies));
    expect_llvms_blocks(
        *code_object(run_clang(arch, "-x hip -O1 -c --cuda-device-only -nogpulib -nogpuinc --offload-arch={}", R"(
      __attribute__((device, noinline)) int steps(int n) { int count = 0; for (; n > 1; ++count) n = n % 2 ? 3 * n + 1 : n / 2; return count; }
      extern "C" __attribute__((global)) void a(int* p) { if (p[0]) p[1] = steps(p[2]); }
      extern "C" __attribute__((global)) void b(int* p) { while (*p) *p++ = steps(p[2]); })")));
  }
}

TEST(ExecutorProgram, FindsTheBlocksOfAitersKernels) {
  const char* root = std::getenv("AITER_ASM_DIR");
  if (root == nullptr) GTEST_SKIP() << "AITER_ASM_DIR is not set";
  std::set<std::filesystem::path> files;
  for (const Arch arch : kBothArchs) {
    for (const auto& entry :
         std::filesystem::recursive_directory_iterator(std::filesystem::path(root) / name_of(arch))) {
      if (entry.path().extension() == ".co") files.insert(entry.path());
    }
  }
  ASSERT_FALSE(files.empty());
  int count = 0;
  for (const auto& file : files) {
    if (count++ % 25 == 0) expect_llvms_blocks({file.string(), read_file(file)});
  }
}

const std::vector<std::string> kBranching{"s_nop 0", "s_cmp_eq_u32 s30, 0; s_cbranch_scc1 1f; s_nop 1; 1: s_nop 2",
                                          "s_branch 1f; s_nop 3; 1: s_nop 4"};

TEST(ExecutorProgram, CoverageDoesNotDependOnTheOrderOfLaunches) {
  const std::string image = assemble(Arch::Gfx942, kBranching)->image;
  const std::vector<std::vector<bool>> expected{{true, false, false, false, false, false},
                                                {false, true, false, true, false, false},
                                                {false, false, false, false, true, true}};
  std::array<size_t, 3> order{0, 1, 2};
  do {
    const std::string hash = "order " + testing::PrintToString(order);
    const auto code = std::make_shared<CodeObject>(CodeObject{"test.co", image, hash});
    for (const size_t kernel : order) EXPECT_EQ(Bench().run(code, kernel).coverage.at("test.co"), expected[kernel]);
    std::map<std::string, std::optional<size_t>> blocks;
    for (const ListedInstruction& each : list_code(*code)) blocks[each.text] = each.block;
    EXPECT_EQ(blocks.at("s_nop 1"), 2U);
    EXPECT_EQ(blocks.at("s_nop 3"), std::nullopt);
    EXPECT_EQ(blocks.at("s_nop 4"), 5U);
  } while (std::ranges::next_permutation(order).found);
}

TEST(ExecutorProgram, ThreadsThatAskForOneKernelGetOneProgram) {
  const auto code = load_code({.image = assemble(Arch::Gfx942, {".rept 2000; v_add_f32 v1, v2, v3; .endr"})->image});
  std::array<std::pair<const Instruction*, size_t>, 4> seen;
  {
    std::vector<std::jthread> threads;
    threads.reserve(seen.size());
    for (auto& each : seen) {
      threads.emplace_back([&] {
        const Program& program = *code->find("k0");
        each = {program.instructions.data(), program.instructions.size()};
      });
    }
  }
  EXPECT_GT(seen[0].second, 2000U);
  EXPECT_EQ(std::ranges::count(seen, seen[0]), 4);
}

}  // namespace
}  // namespace attest::executor
