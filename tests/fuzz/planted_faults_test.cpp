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

std::optional<Finding> finding_of(const PlantedFault& fault, const Outcome& outcome) {
  const auto found = std::find_if(outcome.findings.begin(), outcome.findings.end(), [&](const Finding& finding) {
    return finding.kind == fault.kind && finding.verdict == fault.verdict;
  });
  return found != outcome.findings.end() ? std::optional(*found) : std::nullopt;
}

int64_t work_of(const Problem& problem) {
  return problem.batches * problem.q_heads * problem.max_queries * problem.max_keys * (problem.qk_dim + problem.v_dim);
}

TEST_P(PlantedFaultTest, IsFoundAndShrunk) {
  const PlantedFault& fault = GetParam();
  const std::string arch = static_cast<int>(fault.id) % 2 == 0 ? "gfx942" : "gfx950";
  const Target faulty{"builtin:fault=" + std::string(fault.name), arch};
  Worker worker({.target = faulty, .generator = {.seed = 1}});

  Task task{.index = -1};
  while (!task.shrink && ++task.index < kMaxCases) task.shrink = finding_of(fault, worker.perform(task).outcome);
  ASSERT_TRUE(task.shrink) << "no " << name_of(fault.kind) << " in " << kMaxCases << " cases";

  const TaskResult shrunk = worker.perform(task);
  SCOPED_TRACE(shrunk.shape);
  const Case first = build_case(worker.generator().draw(task.index).blueprint);
  EXPECT_NE(shrunk.spec.value(), first);
  EXPECT_LE(work_of(resolve(*shrunk.spec)), std::min<int64_t>(work_of(resolve(first)), 1 << 20));
  // A sanitizer may name the fault in its own way, and the campaign may have used one or not.
  const auto replays = [&](const Scrutiny& scrutiny) {
    return finding_of(fault, Runner(faulty).run(*shrunk.spec, scrutiny)).has_value();
  };
  EXPECT_TRUE(replays({}) || replays(Scrutiny::full()));
  EXPECT_EQ(Runner(Target{"builtin", arch}).run(*shrunk.spec, Scrutiny::full()).verdict, Verdict::Pass);
}

INSTANTIATE_TEST_SUITE_P(Builtin, PlantedFaultTest,
                         testing::ValuesIn(planted_faults().begin(), planted_faults().end()));

TEST_P(CleanKernelTest, PassesWithEveryFeatureUnderFullScrutiny) {
  Runner runner(Target{"builtin", GetParam()});
  const Generator generator(runner.engine(), {.seed = 2});
  Features judged;
  for (int64_t index = 0; index < 150; ++index) {
    const Outcome outcome = runner.run(build_case(generator.draw(index).blueprint), Scrutiny::full());
    if (outcome.verdict == Verdict::Declined) continue;
    EXPECT_EQ(outcome.verdict, Verdict::Pass)
        << "case " << index << ": " << (outcome.findings.empty() ? outcome.reason : outcome.findings[0].summary);
    judged = judged | outcome.features;
  }
  EXPECT_EQ(feature_names(judged), feature_names(builtin::served_features()));
}

INSTANTIATE_TEST_SUITE_P(Builtin, CleanKernelTest, testing::Values("gfx942", "gfx950"));

}  // namespace
}  // namespace attest
