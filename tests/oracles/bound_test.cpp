#include "attest/oracles/bound.hpp"

#include <gtest/gtest.h>

#include "attest/oracles/compare.hpp"
#include "attest/oracles/missing_rounding.hpp"
#include "oracles/kernel_model.hpp"

namespace attest::test {
namespace {

Comparison judge(const Blueprint& blueprint, const KernelStyle& style) {
  Prepared run(blueprint);
  run_model(style, run);
  return compare(run.problem, run.fast(), style.numerics, run.data);
}

bool passes(const Blueprint& blueprint, const KernelStyle& style) { return judge(blueprint, style).mismatches.empty(); }

KernelStyle usual_style(DataType type = DataType::BFloat16) { return {.numerics = {.weights = type}}; }

void expect_no_false_alarm(Direction direction, int cases, std::initializer_list<Sizes> limits,
                           std::initializer_list<DataType> types) {
  double worst_ratio = 0;
  int alarms = 0;
  for (int seed = 0; seed < case_count(cases) && alarms < 20; ++seed) {
    Random random(seed);
    const Sizes sizes = random.pick(limits);
    Blueprint blueprint = random_blueprint(random, direction, sizes, random.pick(types));
    blueprint.features = blueprint.features.without({Feature::DropoutPhilox, Feature::RngDump});
    make_hostile(random, blueprint);
    KernelStyle style = random_style(random, blueprint.type);
    // A wide output leaves no slack from its own rounding to hide behind.
    if (random.chance(0.5)) blueprint.output_type = DataType::Float;
    // With huge scores, rounding Q again makes exp(score - Stats) overflow, and NaN is never within a bound.
    const std::optional<LeadColumn> lead = blueprint.recipes[Port::K].lead;
    const bool huge = blueprint.recipes[Port::K].hi > 10 || (lead && std::abs(lead->base) > 5);
    if (direction == Direction::Backward && huge) style.numerics.scaled_query.reset();
    const Comparison comparison = judge(blueprint, style);
    worst_ratio = std::max(worst_ratio, comparison.worst_ratio);
    for (const Mismatch& mismatch : comparison.mismatches) ADD_FAILURE() << "seed " << seed << ": " << mismatch.summary;
    alarms += comparison.mismatches.empty() ? 0 : 1;
  }
  EXPECT_GT(worst_ratio, 0.9) << "some element should come close to its bound";
}

TEST(Bound, AcceptsCorrectForwardKernelsOnHostileInputs) {
  using enum DataType;
  expect_no_false_alarm(Direction::Forward, 400, {{4, 4096, 16}, {16, 300, 64}, {600, 600, 3}},
                        {BFloat16, BFloat16, BFloat16, Half, Half, Float, Fp8E4M3, Fp8E4M3Fnuz, Fp8E5M2});
}

TEST(Bound, AcceptsCorrectBackwardKernelsOnHostileInputs) {
  using enum DataType;
  expect_no_false_alarm(Direction::Backward, 200, {{4, 1024, 8}, {1024, 4, 8}, {80, 80, 32}},
                        {BFloat16, BFloat16, Half, Float});
}

TEST(Bound, CatchesOneDroppedKeyOf8192) {
  for (const Recipe& inputs : {Recipe::bell(1), Recipe::uniform(-1, 1)}) {
    Blueprint blueprint = plain_blueprint({32, 8192, 128});
    for (const Port port : {Port::Q, Port::K, Port::V}) blueprint.recipes[port] = inputs;
    KernelStyle style = usual_style();
    EXPECT_TRUE(passes(blueprint, style));
    style.drops_last_key = true;
    EXPECT_FALSE(passes(blueprint, style));
  }
}

TEST(Bound, CatchesAGainOfOnePercent) {
  for (const Features features : {Features{}, Features{Feature::Backward}}) {
    for (const int64_t keys : {1, 64, 2048}) {
      const Blueprint blueprint = plain_blueprint({32, keys, 64}, features);
      KernelStyle style = usual_style();
      EXPECT_TRUE(passes(blueprint, style)) << keys;
      style.gain = 1.01F;
      EXPECT_FALSE(passes(blueprint, style)) << keys;
    }
  }
}

TEST(Bound, CatchesAccumulationInBf16) {
  KernelStyle style = usual_style();
  style.narrow_accumulator = true;
  EXPECT_FALSE(passes(plain_blueprint({32, 2048, 64}), style));
}

TEST(Bound, PaysOnlyForTheRoundingsThatARouteDeclares) {
  const auto passes_as = [](const Blueprint& blueprint, const Numerics& real, const Numerics& declared) {
    Prepared run(blueprint);
    run_model({.numerics = real}, run);
    return compare(run.problem, run.fast(), declared, run.data).mismatches.empty();
  };
  constexpr DataType kType = DataType::BFloat16;
  const Numerics usual{.weights = kType};
  Blueprint forward = plain_blueprint({32, 256, 32});
  forward.recipes[Port::V] = Recipe::uniform(0.5, 2);
  Blueprint peaked = plain_blueprint({32, 256, 32}, {Feature::Stats});
  peaked.recipes[Port::K] = Recipe::bell(8);
  Blueprint tiny = plain_blueprint({4, 4, 32});
  tiny.recipes[Port::V] = Recipe::bell(1e-39);
  Blueprint backward = plain_blueprint({4, 4096, 16}, {Feature::Backward});
  backward.recipes[Port::K] = Recipe::uniform(1, 2);
  backward.recipes[Port::V].lead = {.base = -20, .slope = 0.01};

  Blueprint cancelling = plain_blueprint({32, 128, 32});
  cancelling.recipes[Port::Q] = Recipe::bell(0.01);
  cancelling.recipes[Port::V].lead = {.base = -64, .slope = 1};
  cancelling.output_type = DataType::Float;
  Blueprint tall = plain_blueprint({4096, 4, 16}, {Feature::Backward});
  tall.recipes[Port::DO] = Recipe::uniform(0.5, 2);

  int index = 0;
  for (const auto& [blueprint, real] : std::initializer_list<std::pair<Blueprint, Numerics>>{
           {forward, {.weights = kType, .rounding = Rounding::TowardZero}},
           {forward, {.weights = DataType::Fp8E5M2}},
           {peaked, {.weights = kType, .scaled_query = kType}},
           {peaked, {.weights = kType, .scores = kType}},
           {peaked, {.weights = kType, .quantised_query = DataType::Int8}},
           {cancelling, {.weights = kType, .partial_o = DataType::Fp8E4M3}},
           {tall, {.weights = kType, .running_dkv = kType}},
           {tiny, {.weights = kType, .flushes_subnormals = true}},
           {backward, {.weights = kType, .partial_dq = kType}},
           {backward, {.weights = kType, .partial_dkv = DataType::Fp8E5M2}}}) {
    EXPECT_TRUE(passes_as(blueprint, real, real)) << index;
    EXPECT_FALSE(passes_as(blueprint, real, usual)) << index;
    ++index;
  }
}

TEST(Bound, AFailureThatOneRoundingWouldExplainNamesIt) {
  constexpr DataType kType = DataType::BFloat16;
  Blueprint tall = plain_blueprint({4096, 4, 16}, {Feature::Backward});
  tall.recipes[Port::DO] = Recipe::uniform(0.5, 2);
  const auto hint_for = [&](const KernelStyle& style) {
    Prepared run(tall);
    run_model(style, run);
    return missing_rounding(run.problem, run.fast(), usual_style().numerics, run.data, Port::DV).value_or("none");
  };
  EXPECT_NE(hint_for({.numerics = {.weights = kType, .running_dkv = kType}}).find("running_dkv = bfloat16"),
            std::string::npos);
  EXPECT_EQ(hint_for({.numerics = {.weights = kType}, .gain = 2}), "none");
}

TEST(Bound, AcceptsScoresInANarrowType) {
  for (int seed = 0; seed < case_count(100); ++seed) {
    Random random(seed);
    Blueprint blueprint = random_blueprint(random, Direction::Forward, {16, 200, 32}, DataType::BFloat16);
    blueprint.features = blueprint.features.without({Feature::DropoutPhilox, Feature::RngDump});
    make_hostile(random, blueprint);
    EXPECT_TRUE(passes(blueprint, {.numerics = {.weights = blueprint.type, .scores = blueprint.type}})) << seed;
  }
}

// Two runs of equal weights against values of opposite sign: the errors add up while the result cancels.
TEST(Bound, FallsBackToTheWorstCaseWhenWeightsRepeat) {
  Blueprint blueprint = plain_blueprint({64, 4096, 8});
  blueprint.recipes[Port::V] = {.kind = Recipe::Kind::Alternating, .lo = 1, .hi = 1};
  const auto bound_of = [&] {
    const Prepared run(blueprint);
    return Bound(run.problem, Port::O, run.fast().outputs.at(Port::O), usual_style().numerics).of_element({});
  };
  const double independent = bound_of();
  blueprint.recipes[Port::K] = {.kind = Recipe::Kind::Alternating, .lo = 0.02, .hi = 0.02};
  EXPECT_GT(bound_of(), 5 * independent);
  EXPECT_TRUE(passes(blueprint, usual_style()));
}

// No two weights of the row are equal, yet every tile has the same ones against its own maximum.
TEST(Bound, FallsBackToTheWorstCaseOnARamp) {
  Blueprint blueprint = plain_blueprint({1, 4096, 1});
  blueprint.type = DataType::Float;
  blueprint.recipes[Port::Q] = Recipe::uniform(0.5, 2);
  blueprint.recipes[Port::K].lead = {.slope = 1.0 / 1024};
  blueprint.recipes[Port::V] = {.kind = Recipe::Kind::Alternating, .lo = 1, .hi = 1};
  const auto spread_per_magnitude = [&] {
    const ErrorTerms terms = Prepared(blueprint).fast().outputs.at(Port::O).terms;
    return terms.spread[0] / terms.magnitude[0];
  };
  EXPECT_EQ(spread_per_magnitude(), 1);
  blueprint.recipes[Port::K].lead.reset();
  EXPECT_LT(spread_per_magnitude(), 0.2);
}

TEST(Bound, PaysForAnApproximateExponential) {
  const Blueprint blueprint = plain_blueprint({32, 64, 32}, {Feature::Stats});
  Prepared run(blueprint);
  KernelStyle style = usual_style();
  style.numerics.exp_error = 0.04;
  run_model(style, run);
  EXPECT_TRUE(compare(run.problem, run.fast(), style.numerics, run.data).mismatches.empty());
  EXPECT_FALSE(compare(run.problem, run.fast(), usual_style().numerics, run.data).mismatches.empty());
}

TEST(Bound, IsZeroWhereNoVisibleValueIsSet) {
  Blueprint blueprint = plain_blueprint({8, 8, 8});
  blueprint.attributes.causal_mask = true;
  blueprint.recipes[Port::V] = {.kind = Recipe::Kind::Indicator};
  const Prepared run(blueprint);
  const Expected expected = run.fast();
  const Bound bound(run.problem, Port::O, expected.outputs.at(Port::O),
                    {.weights = DataType::Half, .flushes_subnormals = true});
  for (int64_t query = 0; query < 8; ++query) {
    for (int64_t key = 0; key < 8; ++key) EXPECT_EQ(bound.of_element({0, 0, query, key}) == 0, key > query);
  }
}

}  // namespace
}  // namespace attest::test
