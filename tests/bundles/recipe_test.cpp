// Recipe files, the golden set, and the GoogleTest helper.
#include <gtest/gtest-spi.h>

#include "attest/bundles/golden/lock_file.hpp"
#include "attest/bundles/gtest.hpp"
#include "attest/bundles/sources/recipe_file.hpp"
#include "bundles/support.hpp"

namespace attest {
namespace {

class GoldenTier : public testing::TestWithParam<const char*> {
 protected:
  const std::string stem_ = std::string("bundles/golden/") + GetParam();
};

TEST_P(GoldenTier, CoversEveryRuleAndFeatureAndIsLocked) {
  std::set<int64_t> rules;
  for (const JsonField& entry : recipe_entries(JsonField::load(stem_ + ".json"))) {
    for (const int64_t rule : entry.at("rules").integers()) rules.insert(rule);
  }
  EXPECT_EQ(rules.size(), 39U);

  Features features{Feature::Deterministic};  // it changes no value
  Lock unused = read_lock(stem_ + ".lock");
  for (const CaseEntry& entry : entries_of(stem_ + ".json")) {
    features = features | features_of(resolve(entry.load().spec));
    EXPECT_EQ(unused.erase(entry.name.string()), 1U) << entry.name;
  }
  for (const Feature feature : all_features()) EXPECT_TRUE(features.has(feature)) << name_of(feature);
  EXPECT_TRUE(unused.empty());
}

INSTANTIATE_TEST_SUITE_P(Tiers, GoldenTier, testing::Values("quick", "full"));

class Recipes : public FolderTest {
 protected:
  std::string write_recipes(const std::string& members) const {
    return write("r.json", R"({"format": "attest-recipes", "version": 1, "defaults": {"max_keys": 9, "seed": 4},
                              "bundles": [{"name": "a", )" +
                               members + "}]}");
  }
  std::string error_with(const std::string& members) const {
    return error_of([&] { load_one(write_recipes(members)); });
  }
};

TEST_F(Recipes, AnEntryOverridesTheDefaults) {
  const Case spec = load_one(write_recipes(R"("seed": 5, "heads": [4, 2, 1], "inputs": {"v": {"lo": 0}})")).spec;
  const Problem problem = resolve(spec);
  EXPECT_EQ(spec.seed, 5U);
  EXPECT_EQ(problem.max_keys, 9);
  EXPECT_EQ(problem.k_heads, 2);
  EXPECT_EQ(problem.recipe(Port::V), Recipe::uniform(0, 1));
  EXPECT_EQ(entries_of(path("")).at(0).name, "r/a");
}

TEST_F(Recipes, NamesInAnyScriptStayApartAndInsideTheirFolder) {
  const std::vector<CaseEntry> entries =
      entries_of(write_recipes(R"("seed": 1}, {"name": "窗口"}, {"name": "../分页")"));
  EXPECT_EQ(entries.at(1).name, "窗口");
  EXPECT_EQ(entries.at(2).name, "_.._分页");
}

TEST_F(Recipes, SlipsAreNamed) {
  EXPECT_TRUE(contains(error_with(R"("seed": 1}, {"name": "")"), "bundles[1].name: it is empty"));
  EXPECT_TRUE(contains(error_with(R"("batchs": 2)"), "r.json: bundles[0].batchs: unknown key"));
  EXPECT_TRUE(contains(error_with(R"("features": ["pagd"])"), "\"pagd\" is not a feature"));
  EXPECT_TRUE(contains(error_with(R"("features": ["causal"])"), "causal does not follow"));
  EXPECT_TRUE(contains(error_with(R"("keys": [3])"), "need one of the features"));
  EXPECT_TRUE(contains(error_with(R"("features": ["padded"], "keys": [10])"), "one length a batch"));
  EXPECT_TRUE(contains(error_with(R"("inputs": {"attn_mask": {}})"), "no attn_mask"));
  EXPECT_TRUE(contains(error_with(R"("heads": [3, 2, 1])"), "rule 3"));
  EXPECT_TRUE(contains(error_with(R"("features": ["paged"], "max_keys": 1000000000)"), "over 4 Mi pages"));
  EXPECT_TRUE(
      contains(error_with(R"("batches": 60000, "max_queries": 1000000000, "max_keys": 1000000000)"), "overflow"));
  EXPECT_TRUE(contains(error_with(R"("seed": 1}, {"name": "a")"), "\"a\" is used twice"));
}

// user_project/ shows the helper passing a right kernel.
TEST(GoogleTestHelper, FailsAKernelThatWritesNothing) {
  BundleTest test(entries_of("tests/bundles/frozen/forward.h5").at(0),
                  [](const Problem&, TensorData&) { return Numerics(); });
  EXPECT_NONFATAL_FAILURE(test.TestBody(), "was not written");
}

}  // namespace
}  // namespace attest
