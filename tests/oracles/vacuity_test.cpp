#include <gmock/gmock.h>

#include "attest/oracles/compare.hpp"
#include "oracles/random_blueprints.hpp"

namespace attest::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::IsEmpty;

constexpr Numerics kNumerics{.weights = DataType::BFloat16};
constexpr Numerics kLoose{.weights = DataType::BFloat16, .exp_error = 0.5};

std::vector<Port> vacuous(const Prepared& run, const Numerics& numerics = kNumerics, const Sample& sample = {}) {
  return compare(run.problem, run.fast({.sample = sample}), numerics, run.data).vacuous;
}

void write_zeros(Prepared& run) { run.store(blank_expected(run.problem)); }

TEST(Vacuity, ABoundThatAcceptsZerosJudgesNothingWhateverWasWritten) {
  Prepared run(plain_blueprint({16, 64, 16}, {Feature::Stats}));
  const auto expect_only_the_loose_one = [&] {
    EXPECT_THAT(vacuous(run), IsEmpty());
    EXPECT_THAT(vacuous(run, kLoose), ElementsAre(Port::O));
  };
  expect_only_the_loose_one();
  run.store(run.fast());
  expect_only_the_loose_one();
  write_zeros(run);
  expect_only_the_loose_one();
}

TEST(Vacuity, AGradientWhoseWeightsMayOverflowMayBeNan) {
  for (const auto& [size, may_overflow] : {std::pair{1.0, false}, {1e7, true}}) {
    Blueprint blueprint = plain_blueprint({2, 3, 8}, {Feature::Backward});
    blueprint.recipes[Port::Q] = blueprint.recipes[Port::K] = Recipe::bell(size);
    Prepared run(blueprint);
    const Expected expected = run.fast();
    run.store(expected);
    const Layout& layout = run.problem.layout(Port::DQ);
    write_row(layout, run.data.at(layout.uid), 0, 0, 0, std::vector<double>(8, NAN));
    const Comparison comparison = compare_output(run.problem, Port::DQ, expected, kNumerics, run.data);
    EXPECT_EQ(comparison.mismatches.empty(), may_overflow);
    EXPECT_EQ(comparison.vacuous.empty(), !may_overflow);
  }
}

// Stats is rounded to fp32, here down by thousands, so the oracle's own exp(s - Stats) is infinite.
TEST(Vacuity, AGradientThatOverflowsInTheOracleIsNotJudged) {
  Blueprint blueprint = plain_blueprint({1, 2, 8}, {Feature::Backward});
  blueprint.type = DataType::Float;
  blueprint.attributes.scale = 0.3F;
  blueprint.recipes[Port::Q] = blueprint.recipes[Port::K] = Recipe::fixed(133120);
  Prepared run(blueprint);
  const Expected expected = run.fast();
  ASSERT_TRUE(std::isinf(expected.outputs.at(Port::DQ).values[0]));
  run.store(expected);
  const Layout& layout = run.problem.layout(Port::DQ);
  write_row(layout, run.data.at(layout.uid), 0, 0, 0, std::vector<double>(8, NAN));
  const Numerics exact{.accumulator = DataType::Double, .weights = DataType::Double};
  const Comparison comparison = compare_output(run.problem, Port::DQ, expected, exact, run.data);
  EXPECT_TRUE(comparison.mismatches.empty());
  EXPECT_THAT(comparison.vacuous, Contains(Port::DQ));
}

TEST(Vacuity, ZerosNeverPassForAnOutputThatCountsAsJudged) {
  int passed = 0;
  for (int seed = 0; seed < case_count(300); ++seed) {
    Random random(seed);
    const Direction direction = random.pick({Direction::Forward, Direction::Backward});
    Blueprint blueprint = random_blueprint(random, direction, {9, 40, 9}, DataType::BFloat16);
    make_hostile(random, blueprint);
    Prepared run(blueprint);
    write_zeros(run);
    const Expected expected = run.fast();
    const Comparison comparison = compare(run.problem, expected, random.pick({kNumerics, kLoose}), run.data);
    for (const auto& [port, tensor] : expected.outputs) {
      const bool is_zero = std::ranges::none_of(tensor.values, [](double value) { return std::abs(value) > 1e-6; });
      if (is_zero || std::ranges::count(comparison.mismatches, port, &Mismatch::port) > 0) continue;
      EXPECT_THAT(comparison.vacuous, Contains(port)) << seed;
      ++passed;
    }
  }
  EXPECT_GT(passed, 20);
}

TEST(Vacuity, AnAnswerOfZeroIsJudged) {
  // With one key dQ and dK cancel, in fp32 only up to the oracle's rounding.
  for (const DataType type : {DataType::BFloat16, DataType::Float}) {
    Blueprint one_key = plain_blueprint({64, 1, 100}, {Feature::Backward});
    one_key.type = type;
    EXPECT_THAT(vacuous(Prepared(one_key), {.weights = type}), IsEmpty());
  }
  Blueprint tiny = plain_blueprint({4, 4, 4});
  tiny.recipes[Port::V] = Recipe::bell(1e-12);
  tiny.output_type = DataType::Half;
  EXPECT_THAT(vacuous(Prepared(tiny)), IsEmpty());

  Blueprint empty = plain_blueprint({4, 4, 4}, {Feature::Padded, Feature::Stats});
  empty.queries = {0};
  EXPECT_THAT(vacuous(Prepared(empty), kLoose), IsEmpty());
}

TEST(Vacuity, Rule33MaskedPositionsOfRngDumpDoNotCount) {
  Blueprint blueprint = plain_blueprint({4, 64, 4}, {Feature::DropoutPhilox, Feature::RngDump});
  blueprint.attributes.dropout_probability = 0.25F;
  blueprint.attributes.causal_mask = true;
  EXPECT_THAT(vacuous(Prepared(blueprint)), IsEmpty());
}

TEST(Vacuity, Rule33AnOutputIsNotJudgedOnceHalfOfItIsUnspecified) {
  Blueprint blueprint = plain_blueprint({4, 4, 4});
  blueprint.q_heads = blueprint.k_heads = blueprint.v_heads = 4;
  Prepared run(blueprint);
  run.set(Port::V, {0, 0, 0, 0}, INFINITY);
  EXPECT_THAT(vacuous(run), IsEmpty());
  run.set(Port::V, {0, 1, 0, 0}, NAN);
  EXPECT_THAT(vacuous(run), ElementsAre(Port::O));
}

TEST(Vacuity, ASampleCannotJudgeSumsOverEveryRowOrSharedAddresses) {
  const Sample sample{{0, 0, 0, 4}};
  const Prepared summed(plain_blueprint({4, 4, 4}, {Feature::Backward, Feature::Bias, Feature::BiasGradient}));
  EXPECT_THAT(vacuous(summed), IsEmpty());
  EXPECT_THAT(vacuous(summed, kNumerics, sample), ElementsAre(Port::DBias));

  Case spec = build_case(plain_blueprint({8, 4, 4}));
  spec.graph.find(Port::O)->strides[2] = 0;
  const Prepared shared(spec);
  EXPECT_THAT(vacuous(shared), IsEmpty());
  EXPECT_THAT(vacuous(shared, kNumerics, sample), ElementsAre(Port::O));
}

}  // namespace
}  // namespace attest::test
