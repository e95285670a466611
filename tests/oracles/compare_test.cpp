#include "attest/oracles/compare.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "attest/oracles/bound.hpp"
#include "oracles/random_blueprints.hpp"

namespace attest::test {
namespace {

constexpr Numerics kNumerics{.weights = DataType::BFloat16};

// A run whose outputs start out right.
struct Judged : Prepared {
  template <class Spec>
  explicit Judged(const Spec& spec, const Sample& sample = {}) : Prepared(spec), expected(fast({.sample = sample})) {
    store(fast());
  }

  std::vector<Mismatch> mismatches() const { return compare(problem, expected, kNumerics, data).mismatches; }
  std::string summaries() const {
    std::string text;
    for (const Mismatch& mismatch : mismatches()) text += std::string(name_of(mismatch.kind)) + ": " + mismatch.summary;
    return text;
  }
  void write_at(Port port, int64_t offset, uint64_t bits) {
    write_bits(data.at(problem.layout(port).uid), problem.layout(port).type, offset, bits);
  }

  Expected expected;
};

Blueprint all_ones(Features features = {}) {
  Blueprint blueprint = plain_blueprint({4, 4, 4}, features);
  blueprint.recipes[Port::V] = Recipe::fixed(1);
  return blueprint;
}

TEST(Compare, IsQuietOnRoundedOracleValuesInAnyLayout) {
  for (int seed = 0; seed < 300; ++seed) {
    Random random(seed);
    const Direction direction = random.pick({Direction::Forward, Direction::Backward});
    EXPECT_EQ(Judged(random_blueprint(random, direction, {9, 9, 9}, DataType::BFloat16)).summaries(), "") << seed;
  }
}

TEST(Compare, ReportsTheWorstWrongValueWithItsBound) {
  Judged run(all_ones());
  run.set(Port::O, {0, 0, 1, 0}, 1.5);
  run.set(Port::O, {0, 0, 2, 3}, 3);
  const std::vector<Mismatch> mismatches = run.mismatches();
  ASSERT_EQ(mismatches.size(), 1U);
  EXPECT_EQ(mismatches[0].element_offset, 11);
  EXPECT_EQ(mismatches[0].bound,
            Bound(run.problem, Port::O, run.expected.outputs.at(Port::O), kNumerics).of_element({0, 0, 2, 3}));
  EXPECT_TRUE(run.summaries().starts_with("wrong-value: o[0,0,2,3] is 3; expected 1 within 0.0")) << run.summaries();
  EXPECT_TRUE(run.summaries().ends_with("(2 elements)"));
}

TEST(Compare, TheWorstRatioCountsElementsThatFail) {
  Blueprint blueprint = all_ones();
  blueprint.output_type = DataType::Float;
  Judged run(blueprint);
  const auto comparison = [&] { return compare(run.problem, run.expected, kNumerics, run.data); };
  const double bound = Bound(run.problem, Port::O, run.expected.outputs.at(Port::O), kNumerics).of_element({});
  for (const double ratio : {0.5, 590.0}) {
    run.set(Port::O, {}, 1 + ratio * bound);
    EXPECT_NEAR(comparison().worst_ratio, ratio, 0.01);
  }
  EXPECT_EQ(comparison().mismatches.at(0).ratio, comparison().worst_ratio);
  for (const uint64_t bits : {encode(DataType::Float, NAN), output_poison(DataType::Float)}) {
    run.write_at(Port::O, 0, bits);
    EXPECT_EQ(comparison().worst_ratio, INFINITY);
    EXPECT_EQ(comparison().mismatches.at(0).ratio, INFINITY);
  }
}

TEST(Compare, Rule31TellsAnUnwrittenElementFromAComputedNan) {
  Judged run(all_ones());
  run.write_at(Port::O, 5, output_poison(DataType::BFloat16));
  EXPECT_EQ(run.summaries(), "unwritten: o[0,0,1,1] was not written; expected 1");
  run.set(Port::O, {0, 0, 1, 1}, NAN);
  EXPECT_TRUE(run.summaries().starts_with("wrong-value"));
}

TEST(Compare, Rules8And31PadRowsAreExactButForTheSignOfZero) {
  Blueprint blueprint = all_ones({Feature::Padded, Feature::Stats});
  blueprint.queries = {3};
  Judged run(blueprint);
  run.set(Port::O, {0, 0, 3, 0}, -0.0);
  EXPECT_EQ(run.summaries(), "");
  for (const double stats : {0.0, -3e38, HUGE_VAL}) {
    run.set(Port::Stats, {0, 0, 3, 0}, stats);
    EXPECT_TRUE(run.summaries().starts_with("wrong-value: stats[0,0,3,0], in a pad row, is")) << run.summaries();
  }
  run.set(Port::Stats, {0, 0, 3, 0}, -INFINITY);
  run.write_at(Port::O, 12, 1);  // the smallest subnormal
  EXPECT_EQ(run.mismatches().size(), 1U);
}

TEST(Compare, Rule32FindsAWriteInAnyHoleOrGapRow) {
  int holes = 0;
  for (int seed = 0; seed < 60; ++seed) {
    Random random(seed);
    Judged run(random_blueprint(random, Direction::Forward, {3, 3, 3}, DataType::BFloat16));
    const Layout& layout = run.problem.layout(Port::O);
    for (int64_t offset = 0; offset < layout.span; ++offset) {
      if (layout.element_at(offset)) continue;
      ++holes;
      run.write_at(Port::O, offset, 0);
      const std::vector<Mismatch> mismatches = run.mismatches();
      ASSERT_EQ(mismatches.size(), 1U) << seed;
      EXPECT_EQ(mismatches[0].kind, FaultKind::StrayWrite);
      EXPECT_EQ(mismatches[0].element_offset, offset);
      run.write_at(Port::O, offset, output_poison(layout.type));
    }
  }
  EXPECT_GT(holes, 100);
}

TEST(Compare, ASampleJudgesOnlyItsRowsButStillSeesStrayWrites) {
  Blueprint blueprint = all_ones();
  blueprint.arrangements[Port::O].padding[2] = int64_t{1} << 32;
  Judged run(blueprint, {{0, 0, 1, 2}});
  run.set(Port::O, {0, 0, 2, 0}, 9);
  run.write_at(Port::O, 0, output_poison(DataType::BFloat16));
  EXPECT_EQ(run.summaries(), "");
  run.write_at(Port::O, int64_t{1} << 31, 0);
  EXPECT_EQ(run.summaries(), "stray-write: 0 was written at element offset 2147483648 of o, between its elements");
  run.set(Port::O, {0, 0, 1, 0}, 9);
  EXPECT_EQ(run.mismatches().size(), 2U);
}

TEST(Compare, Rule33AnyWriterMayWinOnAZeroStride) {
  Case spec = build_case(plain_blueprint({4, 4, 4}));
  spec.graph.find(Port::O)->strides[2] = 0;
  Judged run(spec);
  for (int64_t row = 0; row < 4; ++row) {
    run.set(Port::O, {}, run.expected.outputs.at(Port::O).at({0, 0, row, 0}));
    EXPECT_EQ(run.summaries(), "");
  }
  run.set(Port::O, {}, 100);
  EXPECT_TRUE(run.summaries().starts_with("wrong-value"));
}

TEST(Compare, Rule33LeavesOpenTheHeadOfANanInput) {
  for (const Port input : {Port::K, Port::V}) {
    Blueprint blueprint = all_ones();
    blueprint.q_heads = blueprint.k_heads = blueprint.v_heads = 2;
    Judged run(blueprint);
    run.set(input, {0, 1, 2, 2}, NAN);
    run.expected = run.fast();
    run.set(Port::O, {0, 1, 0, 0}, 9);
    EXPECT_EQ(run.summaries(), "");
    run.set(Port::O, {0, 0, 0, 0}, 9);
    EXPECT_NE(run.summaries(), "");
  }
}

TEST(Compare, Rule14Fp8SaturatesWhereHalfOverflows) {
  Blueprint blueprint = all_ones();
  blueprint.recipes[Port::V] = Recipe::fixed(1e6);
  for (const DataType type : {DataType::Fp8E5M2, DataType::Half}) {
    blueprint.output_type = type;
    Judged run(blueprint);
    EXPECT_EQ(run.summaries(), "");
    run.write_at(Port::O, 0, type == DataType::Half ? 0x7C00 : 0x7C);  // infinity
    EXPECT_EQ(run.mismatches().size(), type == DataType::Half ? 0U : 1U);
    run.set(Port::O, {}, -1e6);
    EXPECT_EQ(run.mismatches().size(), 1U);
  }
}

}  // namespace
}  // namespace attest::test
