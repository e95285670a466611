// The generator, the shrinker and sampling, against an engine that only routes.
#include "attest/fuzz/generator/generator.hpp"

#include <gtest/gtest.h>

#include <set>

#include "attest/fuzz/generator/rule_breaker.hpp"
#include "attest/fuzz/runner/sampling.hpp"
#include "attest/fuzz/shrinker/shrinker.hpp"
#include "attest/fuzz/triage/traits.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/random.hpp"

namespace attest {
namespace {

// "wide" serves everything but bf16. "narrow" serves bf16 at head size 64, without a window, and needs an option.
class TwoKernels : public Engine {
 public:
  std::vector<OptionSpec> options() const override { return {{"tuned", {"no", "yes"}, ""}}; }

  std::vector<KernelProfile> profiles() const override {
    return {{.name = "wide",
             .optional = Features::all(),
             .types = {DataType::Half, DataType::Float, DataType::Fp8E4M3},
             .head_sizes = {{8, 8}, {16, 16}, {32, 8}, {64, 64}}},
            {.name = "narrow",
             .options = {{"tuned", "yes"}},
             .optional = {Feature::Causal, Feature::Window},
             .types = {DataType::BFloat16},
             .head_sizes = {{64, 64}}}};
  }

  Routing route(const Problem& problem) const override {
    if (problem.layout(Port::Q).type != DataType::BFloat16) return Route{{{"wide", ""}}};
    if (problem.qk_dim != 64 || problem.band.left || problem.spec.options.at("tuned") != "yes")
      return Decline{"narrow", ""};
    return Route{{{"narrow", ""}}};
  }

  Plan plan(const Problem& /*problem*/, const TensorData* /*data*/, const Sample& /*sample*/) const override {
    return {};
  }
};

const TwoKernels kEngine;

Problem problem_at(const Generator& generator, int64_t index) {
  return resolve(build_case(generator.draw(index).blueprint));
}

TEST(Generator, ACaseDependsOnlyOnTheSeedAndItsNumber) {
  const Generator used(kEngine, {.seed = 5});
  for (int64_t index = 0; index < 20; ++index) used.draw(index);
  EXPECT_EQ(used.draw(7).blueprint, Generator(kEngine, {.seed = 5}).draw(7).blueprint);
  EXPECT_NE(used.draw(7).blueprint, Generator(kEngine, {.seed = 6}).draw(7).blueprint);
}

TEST(Generator, SpreadsServedCasesOverKernelsAndReachesEveryFeatureAndEdge) {
  const Generator generator(kEngine, {});
  std::map<std::string, int> routes;
  Traits traits;
  int long_cases = 0;
  constexpr int kCases = 3000;
  for (int64_t index = 0; index < kCases; ++index) {
    const Problem problem = problem_at(generator, index);
    const Routing routing = kEngine.route(problem);
    ++routes[std::holds_alternative<Route>(routing) ? std::get<Route>(routing).kernels[0].name : "declined"];
    traits.merge(traits_of(problem));
    long_cases += *std::max_element(problem.keys.begin(), problem.keys.end()) > 128 ? 1 : 0;
  }
  EXPECT_GT(routes["wide"], 0.45 * kCases);
  EXPECT_GT(routes["narrow"], 0.45 * kCases);
  EXPECT_GT(routes["declined"], 0);
  EXPECT_GT(long_cases, kCases / 4);
  for (const Feature feature : all_features())
    EXPECT_TRUE(traits.contains(std::string(name_of(feature)))) << name_of(feature);
  for (const char* edge : {"no-keys", "no-queries", "empty-rows", "long-rows", "past-4GiB", "far-batches", "far-heads",
                           "far-rows", "straddle", "exact-alignment", "strided-columns", "scale-zero", "scale-negative",
                           "scale-unset", "shaped-scores", "tiny-values"}) {
    EXPECT_TRUE(traits.contains(edge)) << edge;
  }
}

TEST(Generator, StaysInAVersion1Space) {
  const Space space = read_space(JsonField::load("tests/samples/fuzz-space-v1.json"));
  const Generator generator(kEngine, {.space = space});
  for (int64_t index = 0; index < 300; ++index) {
    const Problem problem = problem_at(generator, index);
    ASSERT_EQ(problem.layout(Port::Q).type, DataType::Half);
    ASSERT_TRUE(problem.qk_dim == 16 || (problem.qk_dim == 32 && problem.v_dim == 8));
    ASSERT_TRUE(features_of(problem).has(Feature::Paged) && !problem.band.left && !problem.has(Port::Bias));
    ASSERT_TRUE(problem.batches <= 3 && problem.q_heads <= 4 && problem.max_keys <= 100 && problem.max_queries <= 100);
    ASSERT_FALSE(traits_of(problem).contains("past-16MiB"));
  }
}

TEST(Generator, APatternAimsAtItsKernelsAndChoosesTheirOptions) {
  const Generator generator(kEngine, {.kernel_pattern = "^nar"});
  for (int64_t index = 0; index < 100; ++index) {
    const Blueprint blueprint = generator.draw(index).blueprint;
    ASSERT_EQ(blueprint.type, DataType::BFloat16);
    ASSERT_EQ(blueprint.options.at("tuned"), "yes");
  }
  EXPECT_THROW(Generator(kEngine, {.kernel_pattern = "absent"}), InputError);
  EXPECT_THROW(Generator(kEngine, {.kernel_pattern = "("}), InputError);
  EXPECT_THROW(Generator(kEngine, {.kernel_pattern = "narrow", .options = {{"tuned", "no"}}}), InputError);
}

TEST(Generator, BrokenGraphsAreAllInvalidAndBreakManyRules) {
  const Generator generator(kEngine, {});
  std::set<int> rules;
  for (int64_t index = 0; index < 500; ++index) {
    try {
      resolve(break_one_rule(build_case(generator.draw(index).blueprint), index));
      ADD_FAILURE() << "case " << index << " is still valid";
    } catch (const InvalidGraph& error) {
      rules.insert(error.rule());
    }
  }
  EXPECT_GE(rules.size(), 10U);
}

TEST(Shrinker, KeepsOnlyWhatTheFaultNeeds) {
  const auto fails = [](const Case& spec) {
    const Problem problem = resolve(spec);
    return problem.has(Port::Sink) && *std::max_element(problem.keys.begin(), problem.keys.end()) > 70;
  };
  const Generator generator(kEngine, {.space = {.forbid = {Feature::Backward}}, .kernel_pattern = "wide"});
  int shrunk = 0;
  for (int64_t index = 0; index < 300; ++index) {
    const Blueprint blueprint = generator.draw(index).blueprint;
    if (!fails(build_case(blueprint))) continue;
    const Problem small = resolve(build_case(shrink(blueprint, fails)));
    EXPECT_EQ(traits_of(small), Traits{"sink"}) << index;
    EXPECT_EQ((Index4{small.batches, small.q_heads, small.max_queries, small.max_keys}), (Index4{1, 1, 1, 71}))
        << index;
    EXPECT_EQ(small.qk_dim, 8);
    ++shrunk;
  }
  EXPECT_GT(shrunk, 5);
}

TEST(Shrinker, AsksOnceAboutEachValidCaseWithinItsBudget) {
  const Generator generator(kEngine, {});
  for (int64_t index = 0; index < 30; ++index) {
    Random random(index);
    std::vector<Case> asked;
    Case last_failing = build_case(generator.draw(index).blueprint);
    const auto fails = [&](const Case& spec) {
      resolve(spec);
      EXPECT_EQ(std::count(asked.begin(), asked.end(), spec), 0);
      asked.push_back(spec);
      const bool failing = random.chance(0.3);
      if (failing) last_failing = spec;
      return failing;
    };
    const Blueprint small = shrink(generator.draw(index).blueprint, fails, 25);
    EXPECT_EQ(build_case(small), last_failing);
    EXPECT_LE(asked.size(), 25U);
  }
}

TEST(Sampling, AHugeProblemKeepsItsExtremeRowsAndASmallOneRunsWhole) {
  EXPECT_TRUE(choose_sample(resolve(build_case({.max_queries = 2048, .max_keys = 2048}))).empty());
  Blueprint huge{.batches = 8, .q_heads = 128, .k_heads = 32, .v_heads = 32, .max_queries = 8200, .max_keys = 8200};
  const Sample forward = choose_sample(resolve(build_case(huge)));
  EXPECT_EQ(forward.front(), (RowRange{0, 0, 0, 64}));
  EXPECT_EQ(forward.back(), (RowRange{7, 127, 8192, 8200}));

  huge.features = {Feature::Backward};
  const Sample backward = choose_sample(resolve(build_case(huge)));
  ASSERT_EQ(backward.size(), 8U);
  EXPECT_EQ(backward[4], (RowRange{7, 124, 0, 8200}));
}

}  // namespace
}  // namespace attest
