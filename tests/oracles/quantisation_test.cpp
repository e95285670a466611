// The bound for kernels that quantise Q or the weights themselves.
#include <gtest/gtest.h>

#include <numbers>

#include "attest/oracles/compare.hpp"
#include "oracles/kernel_model.hpp"

namespace attest::test {
namespace {

using enum DataType;

Comparison judge(const Blueprint& blueprint, const KernelStyle& style, const Numerics& declared) {
  Prepared run(blueprint);
  run_model(style, run);
  return compare(run.problem, run.fast(), declared, run.data);
}

bool passes(const Blueprint& blueprint, const KernelStyle& style) {
  return judge(blueprint, style, style.numerics).mismatches.empty();
}

void quantise_cache(Blueprint& blueprint, DataType type) {
  blueprint.features.set(Feature::Descale);
  const Encoding cache{type, Float, 1};
  blueprint.encodings = {{Port::Q, {blueprint.type, std::nullopt}}, {Port::K, cache}, {Port::V, cache}};
}

KernelStyle decoding_style(DataType cache) {
  return {.numerics = {.weights = cache, .quantised_query = cache, .weight_scale = WeightScale::Tile}};
}

// A product of 1 is a score of ln 2.
Blueprint with_exact_weights(int64_t keys) {
  Blueprint blueprint = plain_blueprint({4, keys, 64}, {Feature::Descale});
  blueprint.output_type = BFloat16;
  blueprint.attributes.scale = std::numbers::ln2_v<float>;
  const Recipe ones{.kind = Recipe::Kind::Sprinkled, .lo = 0, .hi = 0, .value = 1, .density = 0.1};
  blueprint.recipes = {{Port::Q, ones}, {Port::K, ones}, {Port::V, Recipe::uniform(1, 6)}};
  for (const Port port : {Port::DescaleQ, Port::DescaleK, Port::DescaleV}) blueprint.recipes[port] = Recipe::fixed(1);
  return blueprint;
}

TEST(Quantisation, AcceptsCorrectKernelsOnHostileInputs) {
  double worst_ratio = 0;
  for (int seed = 0; seed < case_count(300) && !HasFailure(); ++seed) {
    Random random(seed);
    Blueprint blueprint = random_blueprint(random, Direction::Forward, {6, 600, 32}, BFloat16);
    blueprint.features = blueprint.features.without({Feature::DropoutPhilox, Feature::DropoutMask, Feature::RngDump});
    make_hostile(random, blueprint);
    const DataType cache = random.pick({Fp8E4M3, Fp8E4M3Fnuz, Int8});
    quantise_cache(blueprint, cache);
    KernelStyle style = decoding_style(cache);
    style.key_tile = random.pick({16, 64, 256});
    if (cache == Int8 && random.chance(0.5)) style.numerics.rounding = Rounding::TowardZero;
    if (cache == Fp8E4M3 && random.chance(0.5)) style.numerics.quantised_top = 240;
    const Comparison comparison = judge(blueprint, style, style.numerics);
    worst_ratio = std::max(worst_ratio, comparison.worst_ratio);
    for (const Mismatch& mismatch : comparison.mismatches) ADD_FAILURE() << "seed " << seed << ": " << mismatch.summary;
  }
  EXPECT_GT(worst_ratio, 0.9);
}

TEST(Quantisation, FollowsTheRangeThatQIsScaledTo) {
  Blueprint blueprint = plain_blueprint({8, 3, 64});
  blueprint.recipes[Port::K] = Recipe::bell(8);
  quantise_cache(blueprint, Fp8E4M3);
  KernelStyle style = decoding_style(Fp8E4M3);
  style.numerics.quantised_top = 240;
  EXPECT_TRUE(passes(blueprint, style));
  EXPECT_FALSE(judge(blueprint, style, decoding_style(Fp8E4M3).numerics).mismatches.empty());
}

TEST(Quantisation, ExactWeightsShowAGainOfOnePercentAndOneDroppedKey) {
  for (const bool only_cache : {false, true}) {
    SCOPED_TRACE(only_cache);
    Blueprint blueprint = with_exact_weights(8192);
    KernelStyle style{.numerics = {.weights = Fp8E4M3, .weight_scale = WeightScale::Score}};
    if (only_cache) {
      quantise_cache(blueprint, Fp8E4M3);
      style = decoding_style(Fp8E4M3);
    } else {
      blueprint.type = Fp8E4M3;
    }
    EXPECT_TRUE(passes(blueprint, style));
    style.gain = 1.01F;
    EXPECT_FALSE(passes(blueprint, style));

    style.gain = 1;
    blueprint.recipes[Port::V] = {.kind = Recipe::Kind::Indicator, .first_row = 8192 - 64};
    EXPECT_TRUE(passes(blueprint, style));
    style.drops_last_key = true;
    EXPECT_FALSE(passes(blueprint, style));
  }
}

TEST(Quantisation, OtherWeightsHideThatGain) {
  Blueprint blueprint = with_exact_weights(256);
  blueprint.type = Fp8E4M3;
  blueprint.recipes[Port::Q] = blueprint.recipes[Port::K] = Recipe::bell(0.4);
  EXPECT_TRUE(passes(blueprint, {.numerics = {.weights = Fp8E4M3, .weight_scale = WeightScale::Score}, .gain = 1.01F}));
}

}  // namespace
}  // namespace attest::test
