// AITER's own kernels on the executor, as they are at commit e4048607.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <filesystem>

#include "attest/fuzz/routing/record/record.hpp"
#include "attest/fuzz/runner/runner.hpp"
#include "attest/fuzz/triage/known.hpp"
#include "attest/fuzz/triage/triage.hpp"
#include "attest/oracles/compare.hpp"
#include "attest/reference/cases/blueprint.hpp"
#include "attest/reference/cases/case_json.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/files.hpp"

namespace attest {
namespace {

namespace fs = std::filesystem;

constexpr const char* kKnown = "kernels/engines/aiter/known.json";

// A small graph that meets none of the recorded faults but the hazards of timing.
Blueprint plain_graph(const KernelProfile& profile) {
  const Features features = profile.required;
  Blueprint blueprint{.features = features, .type = profile.types.front(), .options = profile.options};
  if (!profile.output_types.empty()) blueprint.output_type = profile.output_types.front();
  std::tie(blueprint.qk_dim, blueprint.v_dim) = profile.head_sizes.back();
  const bool whole_tiles = features.has(Feature::Backward) && profile.query_tile == profile.key_tile;
  blueprint.max_queries = whole_tiles ? profile.key_tile : profile.query_limit > 0 ? profile.query_limit : 48;
  blueprint.max_keys = whole_tiles ? profile.key_tile : 80;
  if (!profile.group_sizes.empty()) blueprint.q_heads = profile.group_sizes.front();
  if (profile.optional.has(Feature::Stats)) blueprint.features.set(Feature::Stats);
  if (features.has(Feature::RaggedQ)) blueprint.arrangements[Port::Stats] = {AxisOrder::BHSD};
  if (features.has(Feature::Paged))
    blueprint.arrangements = {{Port::Q, {AxisOrder::BSHD}}, {Port::O, {AxisOrder::BSHD}}};
  Attributes& attributes = blueprint.attributes;
  attributes.scale = 1 / std::sqrt(static_cast<float>(blueprint.qk_dim));
  if (features.has(Feature::Causal)) attributes.right_bound = 0;
  if (features.has(Feature::Window)) attributes.left_bound = 9;
  if (features.has(Feature::BottomRight)) attributes.diagonal_alignment = Diagonal::BottomRight;
  return blueprint;
}

class Aiter : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (std::getenv("AITER_ASM_DIR") == nullptr) GTEST_SKIP() << "AITER_ASM_DIR is not set";
    try {
      runner_.emplace(Target{"aiter", GetParam(), "cpu"});
    } catch (const Unsupported& missing) {
      GTEST_SKIP() << missing.what();
    }
  }

  std::vector<KernelProfile> profiles_with(std::initializer_list<std::string> parts) const {
    std::vector<KernelProfile> profiles = runner_->engine().profiles();
    for (const std::string& part : parts) {
      std::erase_if(profiles, [&](const KernelProfile& each) { return each.name.find(part) == std::string::npos; });
    }
    return profiles;
  }

  void expect_right(const Blueprint& blueprint, const std::string& kernel) {
    const Outcome outcome = runner_->run(build_case(blueprint));
    ASSERT_TRUE(is_judged(outcome.verdict)) << kernel << ": " << outcome.reason;
    EXPECT_TRUE(uses_kernel(outcome.kernels, kernel)) << kernel;
    for (const Finding& finding : outcome.findings) {
      EXPECT_TRUE(finding.verdict == Verdict::Hazard && finding.is_at_instruction())
          << finding.kernel << ": " << finding.summary;
    }
  }

  // The number of mismatches under the route's numerics, after `edit` has changed them.
  template <class Edit>
  size_t mismatches(const Blueprint& blueprint, const Sample& sample, const Edit& edit) const {
    const Problem problem = resolve(build_case(blueprint));
    Numerics numerics = std::get<Route>(runner_->engine().route(problem)).numerics;
    edit(numerics);
    TensorData data = materialize(problem, sample);
    const Expected expected = fast_oracle(problem, data, {.sample = sample});
    runner_->engine().execute(problem, data, sample, *open_device("cpu", GetParam()), {});
    return compare(problem, expected, numerics, data).mismatches.size();
  }

  std::optional<Runner> runner_;
};

TEST_P(Aiter, EveryKernelComputesAPlainGraph) {
  const std::vector<KernelProfile> profiles = runner_->engine().profiles();
  EXPECT_EQ(profiles.size(), GetParam() == "gfx942" ? 220U : 143U);
  for (const KernelProfile& profile : profiles) expect_right(plain_graph(profile), profile.name);
}

TEST_P(Aiter, GroupKernelsTakeGapsAndSharedHeads) {
  for (const KernelProfile& profile : profiles_with({"hd128_bf16", "group"})) {
    const auto rounding = profile.options.find("rounding");
    if (rounding != profile.options.end() && rounding->second != "rtna") continue;
    Blueprint blueprint = plain_graph(profile);
    // Below 128, gfx950's backward kernels read the gap after a row (backward-columns).
    if (GetParam() == "gfx950") std::tie(blueprint.qk_dim, blueprint.v_dim) = profile.head_sizes.front();
    blueprint.batches = blueprint.q_heads = 2;
    blueprint.queries = {33, 5};
    blueprint.keys = {7, 70};
    blueprint.q_packing = {.first_row = 1 << 15, .gap = 3};
    blueprint.kv_packing = {.gap = 11};
    blueprint.arrangements[Port::Stats].padding[1] = 4;
    expect_right(blueprint, profile.name);
  }
}

TEST_P(Aiter, ASampleRunsTheWorkgroupsOfItsRows) {
  for (const KernelProfile& profile : profiles_with({GetParam() == "gfx942" ? "MI300/" : "fwd_", "causal"})) {
    if (profile.options.contains("rounding") && profile.options.at("rounding") != "rtna") continue;
    // The launcher deals whole heads to the dies if there are 8n, and otherwise tiles.
    for (const int64_t heads : {8, 2}) {
      Blueprint blueprint = plain_graph(profile);
      blueprint.q_heads = heads;
      blueprint.max_queries = 8200;
      blueprint.recipes = {{Port::DescaleQ, Recipe::fixed(1)}, {Port::DescaleK, Recipe::fixed(1)}};
      const Sample sample{{0, 0, 700, 701}, {0, heads - 1, 8199, 8200}};
      EXPECT_EQ(mismatches(blueprint, sample, [](Numerics&) {}), 0U) << profile.name << ", " << heads << " heads";
    }
  }
}

TEST_P(Aiter, TruncatingKernelsNeedTheirDeclaredRounding) {
  Blueprint blueprint = plain_graph(profiles_with({"pa_fp16_noquant_gqa8_1tg_4w.co"}).at(0));
  blueprint.recipes[Port::V] = Recipe::uniform(0.5, 2);
  EXPECT_EQ(mismatches(blueprint, {}, [](Numerics&) {}), 0U);
  EXPECT_GT(mismatches(blueprint, {}, [](Numerics& numerics) { numerics.rounding = Rounding::NearestEven; }), 0U);
}

TEST_P(Aiter, EachKnownCauseShowsInItsExampleAndExplainsIt) {
  const std::vector<Cause> causes = load_known(kKnown);
  Triage triage(causes, *runner_, GetParam());
  for (size_t index = 0; index < causes.size(); ++index) {
    const Example& example = *causes[index].example;
    // The faults of AITER's host code take a checkout to show: see tests/tools/test_aiter_checkout.py.
    if (!example.kernel.starts_with(GetParam()) || example.spec.options.at("launcher") == "checkout") continue;
    SCOPED_TRACE(causes[index].id);
    EXPECT_TRUE(triage.replay(index).finding);
    const Explanation explanation =
        triage.explain({resolve(example.spec), runner_->run(example.spec, Scrutiny::full())}, Scrutiny::full());
    EXPECT_FALSE(explanation.known.empty());
    for (const Unexplained& failure : explanation.unexplained) ADD_FAILURE() << failure.findings.front().summary;
  }
}

TEST_P(Aiter, TheDefaultSpaceReachesEveryKernel) {
  std::shared_ptr<const Engine> engine = open_engine("aiter", GetParam());
  const auto space =
      std::make_shared<const routing::RequestSpace>(routing::default_space(engine->options(), engine->profiles()));
  const routing::Record record =
      routing::record_routes("aiter", [&](const std::string&) { return engine; }, {GetParam()}, space, 1);
  std::set<std::string> reached;
  for (const routing::Answer& answer : record.sweeps[0].answers) {
    for (const RoutedKernel& kernel : answer.kernels) reached.insert(kernel.name);
  }
  for (const KernelProfile& profile : engine->profiles()) EXPECT_TRUE(reached.contains(profile.name)) << profile.name;
}

INSTANTIATE_TEST_SUITE_P(, Aiter, testing::Values("gfx942", "gfx950"), [](const auto& each) { return each.param; });

TEST(AiterFindings, EachKnownCauseIsDescribedAndHasItsCaseFile) {
  const std::string page = read_file("docs/findings.md");
  std::vector<Case> examples;
  for (const Cause& cause : load_known(kKnown)) {
    EXPECT_NE(page.find("`" + cause.id + "`"), std::string::npos) << cause.id;
    EXPECT_TRUE(cause.triggers.empty() || cause.trigger_in(resolve(cause.example->spec), "")) << cause.id;
    examples.push_back(cause.example->spec);
  }
  for (const fs::directory_entry& file : fs::directory_iterator("docs/findings")) {
    if (file.path().extension() != ".json") continue;
    EXPECT_GT(std::ranges::count(examples, read_case(JsonField::load(file.path()))), 0) << file.path();
  }
}

}  // namespace
}  // namespace attest
