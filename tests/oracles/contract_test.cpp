// The contract's rules on cases small enough to work out by hand, in both oracles.
#include <gtest/gtest.h>

#include <cmath>

#include "attest/reference/philox.hpp"
#include "oracles/random_blueprints.hpp"

namespace attest::test {
namespace {

using Values = std::vector<double>;

Recipe listed(Values values) { return {.kind = Recipe::Kind::Values, .values = std::move(values)}; }

// Scores are zero and V is the identity, so O is P.
Blueprint showing_weights(int64_t queries, int64_t keys, Features features = {}) {
  Blueprint blueprint{.features = features,
                      .type = DataType::Float,
                      .max_queries = queries,
                      .max_keys = keys,
                      .qk_dim = 1,
                      .v_dim = keys};
  blueprint.recipes[Port::Q] = Recipe::fixed(0);
  blueprint.recipes[Port::V] = {.kind = Recipe::Kind::Indicator};
  return blueprint;
}

// One query, whose products with the keys are `products`.
Blueprint with_products(const Values& products, Features features = {}) {
  Blueprint blueprint = showing_weights(1, std::ssize(products), features);
  blueprint.recipes[Port::Q] = Recipe::fixed(1);
  blueprint.recipes[Port::K] = listed(products);
  return blueprint;
}

void expect_output(const Prepared& run, Port port, const Values& wanted, const OracleOptions& options = {}) {
  for (const Expected& expected : {run.fast(options), run.exact(options)}) {
    const Values& values = expected.outputs.at(port).values;
    ASSERT_EQ(values.size(), wanted.size()) << name_of(port);
    for (size_t at = 0; at < values.size(); ++at) {
      if (values[at] == wanted[at] || (std::isnan(values[at]) && std::isnan(wanted[at]))) continue;
      EXPECT_NEAR(values[at], wanted[at], 1e-14 * std::abs(wanted[at])) << name_of(port) << " element " << at;
    }
  }
}

void expect_output(const Blueprint& blueprint, Port port, const Values& wanted) {
  expect_output(Prepared(blueprint), port, wanted);
}

TEST(Contract, Rule1SoftcapComesAfterTheScaleAndBeforeTheBias) {
  Blueprint blueprint = with_products({3}, {Feature::Bias, Feature::Stats});
  blueprint.attributes.scale = 0.5F;
  blueprint.attributes.softcap = 2.0F;
  blueprint.recipes[Port::Bias] = Recipe::fixed(10);
  expect_output(blueprint, Port::Stats, {2 * std::tanh(0.75) + 10});
}

TEST(Contract, Rule2TheScaleDefaultsToOneAndZeroStaysZero) {
  Blueprint blueprint = with_products({3}, {Feature::Stats});
  blueprint.qk_dim = 4;
  expect_output(blueprint, Port::Stats, {12});
  blueprint.attributes.scale = 0.0F;
  expect_output(blueprint, Port::Stats, {0});
}

TEST(Contract, Rule3KAndVHaveTheirOwnHeadGroups) {
  Blueprint blueprint = with_products({0}, {Feature::Stats});
  blueprint.q_heads = 6;
  blueprint.k_heads = 2;
  blueprint.v_heads = 3;
  blueprint.recipes[Port::K] = blueprint.recipes[Port::V] = listed({1, 2, 3});
  expect_output(blueprint, Port::Stats, {1, 1, 1, 2, 2, 2});
  expect_output(blueprint, Port::O, {1, 1, 2, 2, 3, 3});
}

TEST(Contract, Rules4And5TheLeftBoundCountsTheDiagonal) {
  Blueprint blueprint = showing_weights(2, 5);
  blueprint.attributes.left_bound = 2;
  blueprint.attributes.causal_mask = true;
  expect_output(blueprint, Port::O, {1, 0, 0, 0, 0, 0.5, 0.5, 0, 0, 0});
  blueprint.attributes.diagonal_alignment = Diagonal::BottomRight;
  expect_output(blueprint, Port::O, {0, 0, 0.5, 0.5, 0, 0, 0, 0, 0.5, 0.5});
  blueprint.attributes = {.causal_mask_bottom_right = true, .left_bound = 1, .right_bound = 1};
  expect_output(blueprint, Port::O, {0, 0, 0, 0.5, 0.5, 0, 0, 0, 0, 1});
}

TEST(Contract, Rules6And8EmptyRowsKeepTheSinkAndPadRowsDoNot) {
  Blueprint blueprint = showing_weights(3, 2, {Feature::Padded, Feature::Stats, Feature::MaxSumExp});
  blueprint.queries = {2};
  blueprint.keys = {1};
  blueprint.attributes.causal_mask_bottom_right = true;
  expect_output(blueprint, Port::O, {0, 0, 1, 0, 0, 0});
  expect_output(blueprint, Port::Stats, {-INFINITY, 0, -INFINITY});
  expect_output(blueprint, Port::SumExp, {0, 1, 0});
  blueprint.features.set(Feature::Sink);
  blueprint.recipes[Port::Sink] = Recipe::fixed(2);
  expect_output(blueprint, Port::Max, {2, 2, -INFINITY});
  expect_output(blueprint, Port::SumExp, {1, 1 + std::exp(-2), 0});
}

TEST(Contract, Rules7And11TheSinkIsAnUnscaledLogitWithNoValue) {
  Blueprint blueprint = with_products({2, 6}, {Feature::Sink, Feature::Stats, Feature::MaxSumExp});
  blueprint.attributes.scale = 0.5F;
  blueprint.recipes[Port::Sink] = Recipe::fixed(2);
  const double sum = std::exp(-2) + 1 + std::exp(-1);
  expect_output(blueprint, Port::Max, {3});
  expect_output(blueprint, Port::SumExp, {sum});
  expect_output(blueprint, Port::Stats, {3 + std::log(sum)});
  expect_output(blueprint, Port::O, {std::exp(-2) / sum, 1 / sum});
}

TEST(Contract, Rule9ABiasOfLowerRankBroadcasts) {
  Blueprint blueprint = showing_weights(2, 2, {Feature::Bias});
  blueprint.recipes[Port::Bias] = listed({-INFINITY, 7});
  Case spec = build_case(blueprint);
  spec.graph.find(Port::Bias)->dims = {2};
  spec.graph.find(Port::Bias)->strides = {1};
  expect_output(Prepared(spec), Port::O, {0, 1, 0, 1});
}

TEST(Contract, Rule10AlibiSlopesOfThreeHeads) {
  Blueprint blueprint = showing_weights(2, 1, {Feature::Stats});
  blueprint.q_heads = 3;
  blueprint.attributes = {.alibi_mask = true, .right_bound = 0};
  expect_output(blueprint, Port::Stats, {0, -1.0 / 16, 0, -1.0 / 256, 0, -1.0 / 4});
}

TEST(Contract, Rule12BlockMaskBitsCountFromTheLowest) {
  Blueprint blueprint = showing_weights(1, 1030, {Feature::BlockMask, Feature::MaxSumExp});
  blueprint.v_dim = 2;
  blueprint.recipes[Port::V].first_row = 127;
  blueprint.recipes[Port::BlockMask] = listed({0b10, 0b11});
  expect_output(blueprint, Port::SumExp, {128 + 6});
  expect_output(blueprint, Port::O, {0, 1.0 / 134});
}

TEST(Contract, Rule13AGivenMaskActsAfterTheStatistics) {
  Blueprint blueprint = showing_weights(1, 2, {Feature::DropoutMask, Feature::Stats});
  blueprint.recipes[Port::DropoutMask] = listed({0, 1});
  blueprint.recipes[Port::DropoutScale] = Recipe::fixed(3);
  expect_output(blueprint, Port::O, {0, 1.5});
  expect_output(blueprint, Port::Stats, {std::log(2)});
}

TEST(Contract, Rule13SeededDropoutFollowsPhilox) {
  // The known answer of Random123 for a zero key and counter.
  EXPECT_EQ(philox(0, 0), (std::array<uint32_t, 4>{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  Blueprint blueprint = showing_weights(2, 4, {Feature::DropoutPhilox, Feature::RngDump});
  blueprint.attributes = {.dropout_probability = 0.25F, .left_bound = 1};
  Case spec = build_case(blueprint);
  spec.integers[*spec.graph.uid_at(Port::Seed)] = {0};
  spec.integers[*spec.graph.uid_at(Port::Offset)] = {-1};  // so that row 1 has counter 0
  Prepared run(spec);
  OracleOptions options{.sample = {{0, 0, 1, 2}}};
  // The threshold is 0xc0000000 as an int32.
  expect_output(run, Port::RngDump, {NAN, 1, 0, 0}, options);
  expect_output(run, Port::O, {0, 4.0 / 9, 0, 0}, options);

  for (const int64_t key : {1, 2, 3}) run.set(Port::RngDump, {0, 0, 1, key}, key == 3 ? 1 : 0);
  options.mask_from_rng_dump = true;
  expect_output(run, Port::O, {0, 0, 0, 4.0 / 9}, options);
}

TEST(Contract, Rule14WeightsAreRoundedButTheirSumIsNot) {
  using enum Feature;
  Blueprint blueprint = with_products({0, -4}, {Descale, ScaleS, ScaleO, Amax, MaxSumExp});
  blueprint.type = DataType::Fp8E4M3;
  for (const auto& [port, value] : {std::pair{Port::DescaleQ, 0.5},
                                    {Port::DescaleK, 0.5},
                                    {Port::DescaleV, 3},
                                    {Port::ScaleS, 16},
                                    {Port::DescaleS, 0.0625},
                                    {Port::ScaleO, 10}}) {
    blueprint.recipes[port] = Recipe::fixed(value);
  }
  const double sum = 1 + std::exp(-1);
  expect_output(blueprint, Port::SumExp, {sum});
  expect_output(blueprint, Port::O, {30 / sum, 30 * (6.0 / 16) / sum});  // 16 / e = 5.89 rounds to 6
  expect_output(blueprint, Port::AmaxO, {3 / sum});
  expect_output(blueprint, Port::AmaxS, {1});
}

TEST(Contract, Rules28To30GradientsUseTheSuppliedResults) {
  using enum Feature;
  Blueprint blueprint = with_products({2}, {Backward, Bias, BiasGradient, Sink, SinkGradient});
  blueprint.attributes.scale = 0.5F;
  for (const auto& [port, value] : {std::pair{Port::V, 5.0}, {Port::DO, 3}, {Port::Bias, 0}, {Port::Sink, -1}}) {
    blueprint.recipes[port] = Recipe::fixed(value);
  }
  Prepared run(blueprint);
  run.set(Port::O, {}, 1);
  run.set(Port::Stats, {}, 2);
  const double p = std::exp(-1);
  expect_output(run, Port::DV, {3 * p});
  expect_output(run, Port::DBias, {12 * p});
  expect_output(run, Port::DQ, {12 * p});
  expect_output(run, Port::DK, {6 * p});
  expect_output(run, Port::DSink, {-3 * std::exp(-3)});

  for (const double stats : {-INFINITY, INFINITY}) {
    run.set(Port::Stats, {}, stats);
    for (const Port port : run.problem.ports(Role::Output)) expect_output(run, port, {0});
  }
}

TEST(Contract, ScoresFarBelowZeroGiveTheSameWeights) {
  const double low = 1 / (1 + std::exp(1));
  expect_output(with_products({-50'001, -50'000}), Port::O, {low, 1 - low});
}

}  // namespace
}  // namespace attest::test
