// The generator, the shrinker and sampling, against an engine that only routes.
#include "attest/fuzz/generator/generator.hpp"

#include <gtest/gtest.h>

#include <set>

#include "attest/fuzz/generator/rule_breaker.hpp"
#include "attest/fuzz/shrinker/cuts.hpp"
#include "attest/fuzz/shrinker/shrinker.hpp"
#include "attest/fuzz/triage/edges.hpp"
#include "attest/fuzz/triage/removal.hpp"
#include "attest/reference/cases/blueprint_of.hpp"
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

TEST(Removal, AQueryIsGivenThoughTheEmptyRowsWouldAlias) {
  Blueprint blueprint{.features = {Feature::RaggedQ}, .type = DataType::Half};
  blueprint.q_heads = 2;
  blueprint.qk_dim = blueprint.v_dim = 64;
  blueprint.max_queries = 3;
  blueprint.queries = {0};
  blueprint.q_packing.first_row = 28;
  blueprint.arrangements[Port::Q] = {AxisOrder::BSHD, {0, 0, -96, 0}};
  const Problem problem = resolve(build_case(blueprint));
  blueprint.queries = {1};
  ASSERT_FALSE(resolve_if_valid(build_case(blueprint)));

  const auto stays_ragged = [](const Problem& each) { return each.layout(Port::Q).storage == Storage::Ragged; };
  const auto cured = without({{"queries", {"0"}}}, problem, "gfx942", stays_ragged);
  ASSERT_TRUE(cured);
  EXPECT_EQ(cured->queries, std::vector<int64_t>{1});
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
  std::vector<Term> unreached;
  for (const Feature feature : all_features())
    unreached.emplace_back(std::string(name_of(feature)), std::vector<std::string>{"yes"});
  for (const auto& [key, value] : std::vector<std::pair<std::string, std::string>>{{"keys", "0"},
                                                                                   {"queries", "0"},
                                                                                   {"empty_rows", "yes"},
                                                                                   {"keys", ">2048"},
                                                                                   {"any.bytes", ">4GiB"},
                                                                                   {"any.batch_offset", ">=2GiB"},
                                                                                   {"any.head_offset", ">=2GiB"},
                                                                                   {"any.row_offset", ">=2GiB"},
                                                                                   {"any.short_rows", "yes"},
                                                                                   {"k.row_stride", "0"},
                                                                                   {"any.spare_rows", ">0"},
                                                                                   {"score_size", ">2^31"},
                                                                                   {"k.page_number", ">=2^24"},
                                                                                   {"any.batch_stride_bytes", ">=4GiB"},
                                                                                   {"attn_mask.elements", ">=2^32"},
                                                                                   {"Sq", ">2048"},
                                                                                   {"straddle", "yes"},
                                                                                   {"exact_alignment", "yes"},
                                                                                   {"any.column_stride", ">1"},
                                                                                   {"scale", "0"},
                                                                                   {"scale", "<0"},
                                                                                   {"scale", "unset"},
                                                                                   {"shaped_scores", "yes"},
                                                                                   {"tiny_values", "yes"}}) {
    unreached.emplace_back(key, std::vector{value});
  }
  int long_cases = 0;
  constexpr int kCases = 3000;
  for (int64_t index = 0; index < kCases; ++index) {
    const Problem problem = problem_at(generator, index);
    const Routing routing = kEngine.route(problem);
    ++routes[std::holds_alternative<Route>(routing) ? std::get<Route>(routing).kernels[0].name : "declined"];
    std::erase_if(unreached, [&](const Term& term) { return term.matches(problem, "") > 0; });
    long_cases += *std::max_element(problem.keys.begin(), problem.keys.end()) > 128 ? 1 : 0;
  }
  EXPECT_GT(routes["wide"], 0.45 * kCases);
  EXPECT_GT(routes["narrow"], 0.45 * kCases);
  EXPECT_GT(routes["declined"], 0);
  EXPECT_GT(long_cases, kCases / 4);
  EXPECT_EQ(describe(unreached), describe(Condition()));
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
    ASSERT_EQ(Term("any.bytes", {">16MiB"}).matches(problem, ""), 0);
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
  const auto fails = [](const Problem& problem) {
    return problem.has(Port::Sink) && std::ranges::max(problem.keys) > 70;
  };
  const Generator generator(kEngine, {.space = {.forbid = {Feature::Backward}}, .kernel_pattern = "wide"});
  int shrunk = 0;
  for (int64_t index = 0; index < 300; ++index) {
    const Problem problem = problem_at(generator, index);
    if (!fails(problem)) continue;
    const Problem small = resolve(shrink(problem, fails));
    std::vector<Edge> edges = edges_of(small, 64);
    std::erase_if(edges, [](const Edge& edge) { return edge.kind == Edge::Kind::Ordinary; });
    EXPECT_EQ(describe(terms_of(edges)), "sink") << index;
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
    const Problem start = problem_at(generator, index);
    Case last_failing = start.spec;
    const auto fails = [&](const Problem& problem) {
      EXPECT_EQ(std::ranges::count(asked, problem.spec), 0);
      asked.push_back(problem.spec);
      const bool failing = random.chance(0.3);
      if (failing) last_failing = problem.spec;
      return failing;
    };
    const Case small = shrink(start, fails, 25);
    EXPECT_EQ(small, last_failing);
    EXPECT_LE(asked.size(), 25U);
  }
}

TEST(BlueprintOf, GivesBackEveryAddressAndRecipe) {
  const Generator generator(kEngine, {});
  for (int64_t index = 0; index < 500; ++index) {
    const Problem drawn = problem_at(generator, index);
    const Problem rebuilt = resolve(build_case(blueprint_of(drawn)));
    ASSERT_EQ(features_of(rebuilt), features_of(drawn)) << index;
    ASSERT_EQ(std::tie(rebuilt.band, rebuilt.scale, rebuilt.queries, rebuilt.keys),
              std::tie(drawn.band, drawn.scale, drawn.queries, drawn.keys))
        << index;
    for (const Port port : all_ports()) {
      if (!drawn.has(port)) continue;
      const Layout& was = drawn.layout(port);
      const Layout& is = rebuilt.layout(port);
      ASSERT_EQ(std::tie(is.uid, is.type, is.shape, is.strides, is.origins, is.pages),
                std::tie(was.uid, was.type, was.shape, was.strides, was.origins, was.pages))
          << index << " " << name_of(port);
      ASSERT_EQ(rebuilt.recipe(port), drawn.recipe(port)) << index << " " << name_of(port);
    }
  }
}

TEST(Removal, TakesOutEveryEdgeAndLeavesTheSizesOfAnAddressEdgeAlone) {
  const Generator generator(kEngine, {.kernel_pattern = "wide"});
  std::set<std::string> removed;
  for (int64_t index = 0; index < 150; ++index) {
    const Problem problem = problem_at(generator, index);
    for (const Edge& edge : edges_of(problem, 64)) {
      const Condition condition{edge.steps.front()};
      const auto changed = without(condition, problem, "", [](const Problem&) { return true; });
      ASSERT_TRUE(changed) << index << ": " << describe(condition);
      ASSERT_FALSE(holds(condition, *changed, ""));
      removed.insert(describe(condition));
      if (edge.kind != Edge::Kind::Address || edge.steps.front().key().ends_with("offset")) continue;
      EXPECT_EQ(std::tie(changed->queries, changed->keys, changed->q_heads),
                std::tie(problem.queries, problem.keys, problem.q_heads))
          << index << ": " << describe(condition);
    }
  }
  EXPECT_GT(removed.size(), 40U);
}

TEST(Removal, MovesALengthToTheNearestOneThatIsAdmitted) {
  const Problem problem =
      resolve(build_case({.features = {Feature::Padded}, .batches = 2, .max_keys = 250, .keys = {250, 9}}));
  const Condition window{Term("keys", {"241..255"})};
  EXPECT_EQ(without(window, problem, "", [](const Problem&) { return true; })->keys, (std::vector<int64_t>{256, 9}));
  EXPECT_EQ(without(window, problem, "", [](const Problem& p) { return p.max_keys <= 250; })->keys,
            (std::vector<int64_t>{240, 9}));
  EXPECT_FALSE(without(window, problem, "", [](const Problem&) { return false; }));
}

TEST(Removal, KeepsEqualPageTablesEqualWhenASequenceGrows) {
  const Paging paging{.shuffled = true, .order = {3, 1, 4, 0, 2}};
  Blueprint blueprint{.features = {Feature::Padded, Feature::Paged}, .batches = 2, .max_keys = 80, .keys = {0, 80}};
  blueprint.k_paging = blueprint.v_paging = paging;
  blueprint.shared_table = false;
  const auto changed = without({Term("keys", {"0"})}, resolve(build_case(blueprint)), "",
                               [](const Problem& p) { return p.layout(Port::K).pages == p.layout(Port::V).pages; });
  ASSERT_TRUE(changed);
  EXPECT_EQ(changed->keys, (std::vector<int64_t>{1, 80}));
}

}  // namespace
}  // namespace attest
