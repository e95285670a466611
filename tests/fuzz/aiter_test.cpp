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

bool is_for_inference(const KernelProfile& profile) {
  return profile.name.find("/fmha_v3_") == std::string::npos && profile.name.find("_noquant_") == std::string::npos;
}

// Whole tiles of keys and no descale of the cache, with the fewest queries and the most heads that reach the kernel.
std::optional<Problem> inference_problem(const KernelProfile& profile, const Engine& engine) {
  Blueprint blueprint = plain_graph(profile);
  blueprint.features.set(Feature::Stats, profile.required.has(Feature::Stats));
  blueprint.encodings = profile.encodings;
  blueprint.max_keys = 512;
  if (profile.scale) blueprint.attributes.scale = profile.scale;
  if (!profile.page_sizes.empty()) blueprint.k_paging = blueprint.v_paging = Paging{profile.page_sizes.front()};
  for (const Port port : {Port::Q, Port::O, Port::Stats}) blueprint.arrangements[port] = {AxisOrder::BSHD};
  for (const Port operand : kOperands) blueprint.recipes[descale_of(operand)] = Recipe::fixed(1);
  blueprint.recipes[Port::DescaleQ] = Recipe::fixed(0.125);
  if (!profile.required.has(Feature::View)) blueprint.recipes[Port::V] = Recipe::uniform(1, 4);
  std::vector<int64_t> groups = profile.group_sizes.empty() ? std::vector<int64_t>{1} : profile.group_sizes;
  std::ranges::sort(groups, std::greater());
  for (blueprint.max_queries = 1; blueprint.max_queries <= 8; ++blueprint.max_queries) {
    for (const int64_t group : groups) {
      blueprint.q_heads = group;
      Problem problem = resolve(build_case(blueprint));
      const Routing routing = engine.route(problem);
      const auto* route = std::get_if<Route>(&routing);
      if (route != nullptr && uses_kernel(route->kernels, profile.name)) return problem;
    }
  }
  return std::nullopt;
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
  std::vector<KernelProfile> profiles = runner_->engine().profiles();
  std::erase_if(profiles, is_for_inference);
  EXPECT_EQ(profiles.size(), GetParam() == "gfx942" ? 220U : 143U);
  for (const KernelProfile& profile : profiles) expect_right(plain_graph(profile), profile.name);
}

TEST_P(Aiter, EveryInferenceKernelComputesAPlainGraphOrHasAKnownFault) {
  Triage triage(load_known(kKnown), *runner_, GetParam());
  std::set<std::string> causes_of_wrong_outputs;
  int kernels = 0;
  for (const KernelProfile& profile : runner_->engine().profiles()) {
    if (!is_for_inference(profile)) continue;
    SCOPED_TRACE(profile.name);
    ++kernels;
    const std::optional<Problem> problem = inference_problem(profile, runner_->engine());
    ASSERT_TRUE(problem);
    const Outcome outcome = runner_->run(problem->spec, {.explain = false});
    EXPECT_TRUE(is_judged(outcome.verdict)) << outcome.reason;
    const Explanation explanation = triage.explain({*problem, outcome}, {.explain = false});
    for (const Unexplained& failure : explanation.unexplained) ADD_FAILURE() << failure.findings.front().summary;
    for (const auto& [id, finding] : explanation.known) {
      if (nature_of(finding.kind) == Nature::Result) causes_of_wrong_outputs.insert(id);
    }
  }
  EXPECT_EQ(kernels, GetParam() == "gfx942" ? 72 : 114);
  // These kernels are wrong on every graph.
  std::set<std::string> expected{"latent-no-mask"};
  if (GetParam() == "gfx950") expected.insert("latent-old-arguments");
  EXPECT_EQ(causes_of_wrong_outputs, expected);
}

TEST_P(Aiter, EveryObjectIsReachedOrListedWithAReason) {
  std::set<std::string> named;
  for (const KernelProfile& profile : runner_->engine().profiles()) named.insert(profile.name);
  for (const auto& [name, reason] : runner_->engine().left_out()) named.insert(name);
  const fs::path tree = std::getenv("AITER_ASM_DIR");
  for (const char* family : {"pa", "mla", "mla_v4", "fmha_v4_fwd"}) {
    if (!fs::exists(tree / GetParam() / family)) continue;
    for (const fs::directory_entry& file : fs::recursive_directory_iterator(tree / GetParam() / family)) {
      EXPECT_TRUE(file.path().extension() != ".co" || named.contains(file.path().lexically_relative(tree))) << file;
    }
  }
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
  const std::string page = read_file("docs/findings.md") + read_file("docs/findings-inference.md");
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
