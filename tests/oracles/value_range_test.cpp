#include <gtest/gtest.h>

#include "attest/oracles/compare.hpp"
#include "attest/oracles/tolerance.hpp"
#include "oracles/kernel_model.hpp"

namespace attest::test {
namespace {

constexpr Numerics kNumerics{.weights = DataType::BFloat16};

// Scores so large that fp32 cannot tell one weight from another.
Blueprint uncertain(Sizes sizes, Features features = {}) {
  Blueprint blueprint = plain_blueprint(sizes, features);
  blueprint.recipes[Port::Q] = blueprint.recipes[Port::K] = Recipe::fixed(4096);
  blueprint.recipes[Port::V] = Recipe::uniform(1, 2);
  return blueprint;
}

bool accepts(const Prepared& run, int64_t row, double value, const Numerics& numerics = kNumerics) {
  const Expected expected = run.fast();
  Tolerance tolerance(run.problem, Port::O, expected, numerics, run.data);
  for (int64_t earlier = 0; earlier <= row; ++earlier) tolerance.select(earlier, 0, 0, earlier);
  return tolerance.ratio(0, value) <= 1;
}

TEST(ValueRange, OneKeyGivesItsValueToRounding) {
  const Prepared run(uncertain({1, 1, 128}));
  const double value = run.get(Port::V, {});
  for (const double exp_error : {0.0, 0.5}) {
    const Numerics numerics{.weights = DataType::BFloat16, .exp_error = exp_error};
    for (const double gain : {0.996, 1.004}) EXPECT_TRUE(accepts(run, 0, gain * value, numerics));
    for (const double gain : {0.0, 0.99, 1.01}) EXPECT_FALSE(accepts(run, 0, gain * value, numerics));
  }
}

TEST(ValueRange, FollowsTheBandRowByRow) {
  for (const std::optional<int64_t> left : {std::optional<int64_t>(), {3}}) {
    Blueprint blueprint = uncertain({8, 8, 8});
    blueprint.attributes.left_bound = left;
    blueprint.attributes.right_bound = 0;
    Prepared run(blueprint);
    run.set(Port::V, {0, 0, 2, 0}, 100);
    for (int64_t row = 0; row < 8; ++row) {
      EXPECT_EQ(accepts(run, row, 100), row >= 2 && (!left || row < 5)) << row;
      EXPECT_FALSE(accepts(run, row, 104)) << row;
      EXPECT_FALSE(accepts(run, row, 0.9)) << row;
    }
  }
}

TEST(ValueRange, LeavesOutKeysThatABiasOrABlockMaskHides) {
  Prepared biased(uncertain({2, 4, 8}, {Feature::Bias}));
  biased.set(Port::V, {0, 0, 2, 0}, 100);
  biased.set(Port::Bias, {0, 0, 1, 2}, -INFINITY);
  EXPECT_TRUE(accepts(biased, 0, 100));
  EXPECT_FALSE(accepts(biased, 1, 100));

  Prepared blocked(uncertain({1, 256, 8}, {Feature::BlockMask}));
  blocked.set(Port::V, {0, 0, 200, 0}, 100);
  for (const int tiles : {1, 3}) {
    blocked.set(Port::BlockMask, {}, tiles);
    EXPECT_EQ(accepts(blocked, 0, 100), tiles == 3);
  }
}

TEST(ValueRange, ASinkOrADroppedKeyCountsAsZero) {
  Prepared sunk(uncertain({1, 4, 8}, {Feature::Sink}));
  EXPECT_TRUE(accepts(sunk, 0, 0));
  EXPECT_FALSE(accepts(sunk, 0, -0.1));
  sunk.set(Port::Sink, {}, -INFINITY);
  EXPECT_FALSE(accepts(sunk, 0, 0));

  Blueprint blueprint = uncertain({1, 2, 8}, {Feature::DropoutMask});
  blueprint.recipes[Port::V] = blueprint.recipes[Port::DropoutMask] = Recipe::fixed(1);
  blueprint.recipes[Port::DropoutScale] = Recipe::fixed(4);
  Prepared dropped(blueprint);
  EXPECT_FALSE(accepts(dropped, 0, 3));
  dropped.set(Port::DropoutMask, {}, 0);
  for (const double value : {0.0, 4.0}) EXPECT_TRUE(accepts(dropped, 0, value));
  EXPECT_FALSE(accepts(dropped, 0, 5));
}

// Hostile values under scores so uncertain that the range is all that binds, with every scale and mask.
TEST(ValueRange, AcceptsCorrectKernelsAndRefusesThemWithAGain) {
  using enum DataType;
  const int cases = case_count(400);
  int refused = 0;
  for (int seed = 0; seed < cases; ++seed) {
    Random random(seed);
    const Sizes sizes = random.pick<Sizes>({{8, 2, 16}, {16, 16, 16}, {4, 600, 8}});
    const DataType type = random.pick({BFloat16, Half, Float, Fp8E4M3, Fp8E5M2});
    Blueprint blueprint = random_blueprint(random, Direction::Forward, sizes, type);
    blueprint.features = blueprint.features.without({Feature::DropoutPhilox, Feature::RngDump});
    make_hostile(random, blueprint);
    blueprint.features.set(Feature::Bias, !blueprint.features.has(Feature::BlockMask));
    blueprint.bias_type = Float;
    blueprint.recipes[Port::Bias] = Recipe::uniform(4e6, 4e6 + 8);
    if (random.chance(0.5)) blueprint.output_type = Float;
    KernelStyle style = random_style(random, type);
    style.numerics.exp_error = random.pick({0.0, 0.0, 0.04, 0.5});

    Prepared run(blueprint);
    Expected expected = run.fast();
    std::erase_if(expected.outputs, [](const auto& output) { return output.first != Port::O; });
    run_model(style, run);
    for (const Mismatch& mismatch : compare(run.problem, expected, style.numerics, run.data).mismatches) {
      ADD_FAILURE() << "seed " << seed << ": " << mismatch.summary;
    }
    style.gain = -2;
    run_model(style, run);
    refused += compare(run.problem, expected, style.numerics, run.data).mismatches.empty() ? 0 : 1;
  }
  EXPECT_GT(refused, cases / 2);
}

}  // namespace
}  // namespace attest::test
