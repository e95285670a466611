#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>

#include "attest/kernels/executor/program.hpp"
#include "attest/reference/support/files.hpp"

namespace attest::executor {
namespace {

TEST(ExecutorProduction, ModelsEveryInstructionOfAitersAttentionKernels) {
  const char* root = std::getenv("AITER_ASM_DIR");
  if (root == nullptr) GTEST_SKIP() << "AITER_ASM_DIR is not set";
  int files = 0;
  for (const char* arch : {"gfx942", "gfx950"}) {
    for (const char* family : {"fmha_v3_fwd", "fmha_v3_bwd", "fmha_v4_fwd", "pa", "mla"}) {
      const std::filesystem::path folder = std::filesystem::path(root) / arch;
      for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
        // By prefix, which takes in mla_v4 and the loose pa_*.co.
        if (entry.path().extension() != ".co" || !entry.path().lexically_relative(folder).string().starts_with(family))
          continue;
        const auto code = load_code({.image = read_file(entry.path())});
        ASSERT_FALSE(code->programs().empty()) << entry.path();
        for (const Program* program : code->programs()) {
          EXPECT_EQ(program->kernel.unmodelled, "") << entry.path();
          EXPECT_EQ(program->unmodelled, std::vector<std::string>()) << entry.path();
        }
        ++files;
      }
    }
  }
  EXPECT_GT(files, 0);
}

}  // namespace
}  // namespace attest::executor
