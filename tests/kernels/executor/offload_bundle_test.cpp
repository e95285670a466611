#include "attest/kernels/executor/offload_bundle.hpp"

#include <gmock/gmock.h>

#include <cstdlib>
#include <cstring>

#include "attest/kernels/code_image.hpp"
#include "attest/kernels/listing.hpp"
#include "attest/reference/support/random.hpp"
#include "kernels/executor/bench.hpp"

namespace attest::executor {
namespace {

using testing::AllOf;
using testing::HasSubstr;

// It stores its target: 9420 or 9500, plus 1 for xnack- and 2 for xnack+.
constexpr const char* kSource = R"(
extern "C" __attribute__((global)) void k0(int*, int* out) {
  int target = 9420;
#ifdef __gfx950__
  target = 9500;
#endif
#ifdef __amdgcn_feature_xnack__
  target += 1 + __amdgcn_feature_xnack__;
#endif
  *out = target;
})";

// `version` is that of the compressed form, or 0 for none.
std::string bundle_of(const std::string& targets, int version = 0) {
  setenv("COMPRESSED_BUNDLE_FORMAT_VERSION", version == 3 ? "3" : "2", 1);
  std::string bundle = run_clang(Arch::Gfx942,
                                 "-x hip -O1 -c --cuda-device-only -nogpulib -nogpuinc --offload-arch=" + targets +
                                     (version > 0 ? " --offload-compress" : ""),
                                 kSource);
  unsetenv("COMPRESSED_BUNDLE_FORMAT_VERSION");
  if (version != 1) return bundle;
  // This clang no longer writes version 1, which is version 2 without the file's size.
  bundle[4] = 1;
  return bundle.erase(8, 4);
}

// What the kernel stored, or why it did not run.
std::string result_of(const std::string& image, Arch arch = Arch::Gfx942) {
  Bench bench(arch);
  const RunReport report = bench.run(code_object(image));
  return report.diagnostics.empty() ? std::to_string(dword_at(bench.out, 0)) : summary(report) + details(report);
}

std::string with_number(std::string bytes, size_t offset, uint64_t value) {
  std::memcpy(&bytes[offset], &value, sizeof value);
  return bytes;
}

TEST(ExecutorBundles, RunsAndListsTheEntryOfEachArchitectureInEveryForm) {
  for (const int version : {0, 1, 2, 3}) {
    const std::string bundle = bundle_of("gfx942,gfx950", version);
    ASSERT_TRUE(version == 0 ? bundle.starts_with(kPlainBundleMagic) : bundle[4] == version);
    EXPECT_EQ(result_of(bundle, Arch::Gfx942), "9420") << version;
    EXPECT_EQ(result_of(bundle, Arch::Gfx950), "9500") << version;
    std::string text;
    for (const ListedInstruction& each : list_code(*code_object(bundle), "gfx950")) text += each.text;
    EXPECT_THAT(text, HasSubstr("0x251c")) << "9500";
    EXPECT_TRUE(list_code(*code_object(bundle)).empty()) << "it does not guess";
    EXPECT_EQ(result_of(image_for(bundle, "gfx950"), Arch::Gfx950), "9500");
    EXPECT_TRUE(image_for(bundle, "gfx950").starts_with(kElfMagic));
  }
}

TEST(ExecutorBundles, MatchesTargetFeaturesAndNamesWhatARefusedBundleHolds) {
  const std::string both = bundle_of("gfx942:xnack+,gfx942:xnack-");
  EXPECT_EQ(result_of(both), "9421");
  EXPECT_FALSE(list_code(*code_object(both)).empty());
  const std::string others = bundle_of("gfx90a,gfx942:xnack+,gfx950:sramecc+", 3);
  EXPECT_EQ(result_of(others, Arch::Gfx950), "9500");
  EXPECT_THAT(result_of(others), AllOf(HasSubstr("fail crash"), HasSubstr("no code for gfx942:sramecc+:xnack-"),
                                       HasSubstr("it holds gfx90a, gfx942:xnack+, gfx950:sramecc+")));
  EXPECT_EQ(image_for(others, "gfx942"), others);
}

TEST(ExecutorBundles, RefusesDamagedAndHugeOnes) {
  const std::string plain = bundle_of("gfx942");
  const std::string packed = bundle_of("gfx942", 3);
  EXPECT_THAT(result_of(plain.substr(0, plain.size() - 100)), HasSubstr("lies past its end"));
  EXPECT_THAT(result_of(with_number(plain, kPlainBundleMagic.size(), UINT64_MAX)), HasSubstr("damaged"));
  EXPECT_THAT(result_of(packed.substr(0, packed.size() - 1)), HasSubstr("damaged"));
  EXPECT_THAT(result_of(with_number(packed, 4, 9)), HasSubstr("version 9"));
  EXPECT_THAT(result_of(with_number(packed, 16, uint64_t{1} << 50)), HasSubstr("above the limit"));
  EXPECT_THAT(result_of(with_number(packed, 24, 0)), HasSubstr("does not match its hash"));
  for (size_t size = 4; size < 200; ++size) {
    for (const std::string& bundle : {plain, packed}) {
      EXPECT_THAT(result_of(bundle.substr(0, size)), HasSubstr("does not load")) << size;
    }
  }
  Random random(5);
  for (int round = 0; round < 300; ++round) {
    std::string damaged = round % 2 == 0 ? packed : plain;
    damaged[random.between(0, round % 2 == 0 ? packed.size() - 1 : 160)] ^= 1 << random.between(0, 7);
    EXPECT_THAT(result_of(damaged), testing::AnyOf("9420", HasSubstr("does not load")));
  }
}

}  // namespace
}  // namespace attest::executor
