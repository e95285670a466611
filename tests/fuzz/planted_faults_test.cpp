// The whole line at work: campaigns that know nothing of a planted fault find and shrink it, and are quiet without it.
#include <gtest/gtest.h>

#include <algorithm>

#include "attest/fuzz/campaign/worker.hpp"
#include "attest/kernels/engines/builtin/builtin_engine.hpp"
#include "attest/reference/support/error.hpp"

namespace attest {

static void PrintTo(const PlantedFault& fault, std::ostream* out) { *out << fault.name; }

namespace {

constexpr int64_t kMaxCases = 2000;

template <class Parameter>
class BuiltinCampaign : public testing::TestWithParam<Parameter> {
 protected:
  void SetUp() override {
    try {
      const Runner runner{Target{}};
    } catch (const Unsupported& error) {
      GTEST_SKIP() << error.what();
    }
  }
};

using PlantedFaultTest = BuiltinCampaign<PlantedFault>;
using CleanKernelTest = BuiltinCampaign<const char*>;

int64_t work_of(const Problem& problem) {
  return problem.batches * problem.q_heads * problem.max_queries * problem.max_keys * (problem.qk_dim + problem.v_dim);
}

TEST_P(PlantedFaultTest, IsFoundAndShrunk) {
  const PlantedFault& fault = GetParam();
  const std::string arch = static_cast<int>(fault.id) % 2 == 0 ? "gfx942" : "gfx950";
  const Target faulty{"builtin:fault=" + std::string(fault.name), arch};
  Worker worker({.target = faulty, .generator = {.seed = 1}});

  // A mask is diagnosed only once its case is small, and the first case may show the fault in another way.
  const auto is_planted = [&](const Finding& finding) {
    return finding.kind == fault.kind && finding.verdict == fault.verdict;
  };
  const std::string symptom = symptom_of({.kind = fault.kind});
  std::optional<Sighting> shrunk;
  int64_t index = -1;
  while (!shrunk && ++index < kMaxCases) {
    for (const Sighting& sighting : worker.perform({.index = index}).sightings) {
      if (shrunk || symptom_of({.kind = sighting.finding.kind}) != symptom || sighting.finding.verdict != fault.verdict)
        continue;
      Sighting small = worker.perform({.index = index, .shrink = sighting}).sightings.at(0);
      if (is_planted(small.finding)) shrunk = std::move(small);
    }
  }
  ASSERT_TRUE(shrunk) << "no " << name_of(fault.kind) << " in " << kMaxCases << " cases";

  const Case first = build_case(worker.generator().draw(index).blueprint);
  EXPECT_NE(shrunk->spec, first);
  EXPECT_LE(work_of(resolve(shrunk->spec)), std::min<int64_t>(work_of(resolve(first)), 1 << 20));
  EXPECT_TRUE(std::ranges::any_of(Runner(faulty).run(shrunk->spec, Scrutiny::full()).findings, is_planted));
  EXPECT_EQ(Runner(Target{"builtin", arch}).run(shrunk->spec, Scrutiny::full()).verdict, Verdict::Pass);
}

INSTANTIATE_TEST_SUITE_P(Builtin, PlantedFaultTest,
                         testing::ValuesIn(planted_faults().begin(), planted_faults().end()));

TEST_P(CleanKernelTest, PassesWithEveryFeatureUnderFullScrutiny) {
  Runner runner(Target{"builtin", GetParam()});
  const Generator generator(runner.engine(), {.seed = 2});
  Features judged;
  for (int64_t index = 0; index < 150; ++index) {
    const Outcome outcome = runner.run(build_case(generator.draw(index).blueprint), Scrutiny::full());
    if (outcome.verdict == Verdict::Declined || (outcome.is_vacuous() && outcome.findings.empty())) continue;
    EXPECT_EQ(outcome.verdict, Verdict::Pass)
        << "case " << index << ": " << (outcome.findings.empty() ? outcome.reason : outcome.findings[0].summary);
    judged = judged | outcome.features;
  }
  EXPECT_EQ(feature_names(judged), feature_names(builtin::served_features()));
}

INSTANTIATE_TEST_SUITE_P(Builtin, CleanKernelTest, testing::Values("gfx942", "gfx950"));

}  // namespace
}  // namespace attest
