// The HIP reference on the executor, judged by the CPU oracle at the precision of fp64.
#include <gtest/gtest.h>

#include "attest/fuzz/generator/generator.hpp"
#include "attest/fuzz/runner/runner.hpp"
#include "attest/oracles/compare.hpp"
#include "attest/reference/support/error.hpp"

namespace attest {
namespace {

class ReferenceEngine : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    try {
      runner_.emplace(Target{"reference", GetParam(), "cpu"});
    } catch (const Unsupported& missing) {
      GTEST_SKIP() << missing.what();
    }
  }

  Outcome expect_pass(const Blueprint& blueprint, const Scrutiny& scrutiny = {}) {
    return expect_pass(build_case(blueprint), scrutiny);
  }

  Outcome expect_pass(const Case& spec, const Scrutiny& scrutiny) {
    Outcome outcome = runner_->run(spec, scrutiny);
    EXPECT_EQ(name_of(outcome.verdict), "pass") << outcome.reason;
    for (const Finding& finding : outcome.findings) ADD_FAILURE() << finding.summary << "\n" << finding.detail;
    return outcome;
  }

  std::optional<Runner> runner_;
};

Blueprint small(Features features, DataType type) {
  return {.features = features,
          .type = type,
          .batches = 2,
          .q_heads = 6,
          .k_heads = 2,
          .v_heads = 3,
          .max_queries = 70,
          .max_keys = 131,
          .qk_dim = 24,
          .v_dim = 9,
          .queries = {70, 3},
          .keys = {131, 40}};
}

TEST_P(ReferenceEngine, AgreesWithTheOracleOnFuzzedGraphs) {
  const Generator generator(runner_->engine(), {.seed = GetParam() == "gfx942" ? 1U : 2U,
                                                .space = {.max_batches = 3, .max_heads = 4, .max_length = 140}});
  for (int index = 0; index < 60; ++index) {
    SCOPED_TRACE(index);
    const Blueprint blueprint = generator.draw(index).blueprint;
    expect_pass(blueprint);
  }
}

// The kernels are given a problem that differs from the one that is judged, as if they had misread it.
TEST_P(ReferenceEngine, DrawnCasesShowFaultsInRules36To39) {
  using Plant = void (*)(Problem&);
  static constexpr auto kLayout = [](Problem& problem, Port port) -> Layout& {
    return *problem.layouts[static_cast<size_t>(port)];
  };
  const std::vector<std::pair<Feature, Plant>> faults{
      {Feature::BlockDescale,
       [](Problem& problem) {
         int64_t& rows = kLayout(problem, Port::DescaleK).block[2];
         if (rows < problem.max_keys) rows *= 2;
       }},
      {Feature::View, [](Problem& problem) { kLayout(problem, Port::V).start = 0; }},
      {Feature::FirstKeys, [](Problem& problem) { problem.band.first_keys = 0; }},
      {Feature::FirstKeys, [](Problem& problem) { ++problem.band.first_keys; }},
      {Feature::CuSeqLen, [](Problem& problem) { std::ranges::fill(problem.keys, std::ranges::min(problem.keys)); }}};
  const Generator generator(runner_->engine(),
                            {.space = {.max_batches = 3, .max_heads = 2, .max_length = 40, .huge_offsets = false}});
  const auto device = open_device("cpu", GetParam());
  const auto is_caught = [&](const Problem& problem, const Problem& misread) {
    TensorData data = materialize(problem);
    const Expected expected = fast_oracle(problem, data);
    runner_->engine().execute(misread, data, {}, *device, {});
    return !compare(problem, expected, std::get<Route>(runner_->engine().route(problem)).numerics, data)
                .mismatches.empty();
  };
  for (const auto& [feature, plant] : faults) {
    bool is_found = false;
    for (int index = 0; index < 400 && !is_found; ++index) {
      const Problem problem = resolve(build_case(generator.draw(index).blueprint));
      if (problem.is_backward() || !features_of(problem).has(feature)) continue;
      if (!std::holds_alternative<Route>(runner_->engine().route(problem))) continue;
      Problem misread = problem;
      plant(misread);
      is_found = is_caught(problem, misread);
      EXPECT_FALSE(is_found && is_caught(problem, problem)) << index;
    }
    EXPECT_TRUE(is_found) << name_of(feature);
  }
}

TEST_P(ReferenceEngine, KeepsFp64PrecisionThroughEveryScoreModifier) {
  using enum Feature;
  for (const Features pass : {Features{Stats, MaxSumExp, Amax}, Features{Backward, BiasGradient, SinkGradient}}) {
    Blueprint blueprint = small(pass | Features{Padded, Bias, Sink, DropoutPhilox, RngDump}, DataType::Double);
    blueprint.attributes = {.alibi_mask = true, .dropout_probability = 0.25, .softcap = 3, .right_bound = 0};
    expect_pass(blueprint, Scrutiny::full());
  }
}

TEST_P(ReferenceEngine, StreamsWideHeadsAndMixedTypesWithoutARace) {
  for (const Features pass : {Features{}, Features{Feature::Backward}}) {
    for (const DataType v_type : {DataType::BFloat16, DataType::Half}) {
      Blueprint blueprint = small(pass | Features{Feature::Padded}, DataType::BFloat16);
      blueprint.q_heads = 2;
      blueprint.k_heads = blueprint.v_heads = 1;
      blueprint.keys = {70, 40};
      blueprint.qk_dim = 264;
      blueprint.v_dim = 136;
      Case spec = build_case(blueprint);
      for (Tensor& tensor : spec.graph.tensors) {
        if (tensor.name == "v") tensor.type = v_type;
      }
      expect_pass(spec, Scrutiny::full());
    }
  }
}

TEST_P(ReferenceEngine, SumsBiasGradientsAcrossBlocksAlongEachAxis) {
  for (int axis = 0; axis < 4; ++axis) {
    Blueprint blueprint =
        small({Feature::Backward, Feature::Padded, Feature::Bias, Feature::BiasGradient}, DataType::Half);
    blueprint.bias_broadcast[axis] = true;
    blueprint.attributes = {.diagonal_alignment = Diagonal::BottomRight, .left_bound = 20, .right_bound = 1};
    blueprint.options = {{"block", "64"}};
    expect_pass(blueprint);
  }
}

TEST_P(ReferenceEngine, IsNotTakenForHungOnManyKeysOfOneColumn) {
  Blueprint blueprint{
      .features = {Feature::DropoutPhilox}, .max_queries = 16, .max_keys = 8000, .qk_dim = 1, .v_dim = 1};
  blueprint.attributes.dropout_probability = 0.25;
  expect_pass(blueprint);
}

TEST_P(ReferenceEngine, SkipsMaskedTilesAndNeedsMemoryLinearInTheLength) {
  Blueprint blueprint{.max_queries = 1 << 17, .max_keys = 1 << 17, .qk_dim = 8, .v_dim = 8};
  blueprint.attributes = {.left_bound = 40, .right_bound = 0};
  // Without skipping, even this sample of rows would exhaust the executor's instruction budget many times over.
  EXPECT_TRUE(expect_pass(blueprint).checked.sampled);

  blueprint.features = {Feature::Backward};
  uint64_t bytes = 0;
  for (const Scratch& scratch : runner_->engine().plan(resolve(build_case(blueprint)), nullptr, {}).scratch) {
    bytes += scratch.bytes.size();
  }
  EXPECT_LT(bytes, 0.3 * 0x1p30);
}

INSTANTIATE_TEST_SUITE_P(, ReferenceEngine, testing::Values("gfx942", "gfx950"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace attest
