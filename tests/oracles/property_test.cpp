// What must hold for every graph, on seeded random ones.
#include <gtest/gtest.h>

#include <cmath>
#include <cstring>

#include "attest/oracles/simd_level.hpp"
#include "attest/reference/support/error.hpp"
#include "oracles/random_blueprints.hpp"

namespace attest::test {
namespace {

Direction direction_of(int seed) { return seed % 2 == 0 ? Direction::Forward : Direction::Backward; }

Blueprint any_blueprint(int seed, Sizes limits) {
  using enum DataType;
  Random random(seed);
  const bool fp8 = direction_of(seed) == Direction::Forward && random.chance(0.3);
  const DataType type =
      fp8 ? random.pick({Fp8E4M3, Fp8E5M2, Fp8E4M3Fnuz, Fp8E5M2Fnuz}) : random.pick({BFloat16, Half, Float});
  return random_blueprint(random, direction_of(seed), limits, type);
}

bool same_bits(std::span<const double> a, std::span<const double> b) {
  return a.size() == b.size() && (a.empty() || std::memcmp(a.data(), b.data(), a.size_bytes()) == 0);
}

void expect_identical(const Expected& a, const Expected& b) {
  for (const auto& [port, tensor] : a.outputs) {
    EXPECT_TRUE(same_bits(tensor.values, b.outputs.at(port).values)) << name_of(port);
    EXPECT_TRUE(tensor.terms == b.outputs.at(port).terms) << name_of(port);
  }
}

// Every row of `part` has the same bits in `whole`.
void expect_rows_within(const Expected& part, const Expected& whole) {
  for (const auto& output : part.outputs) {
    const ExpectedTensor& all = whole.outputs.at(output.first);
    const RowFinder finder(all);
    output.second.for_each_row([&](int64_t position, int64_t batch, int64_t head, int64_t row) {
      EXPECT_TRUE(same_bits(output.second.row(position), all.row(finder.position_of(batch, head, row))))
          << name_of(output.first) << " " << batch << "," << head << "," << row;
    });
  }
}

void expect_close(const Expected& fast, const Expected& exact) {
  for (const auto& [port, tensor] : exact.outputs) {
    const std::vector<double>& values = fast.outputs.at(port).values;
    ASSERT_EQ(values.size(), tensor.values.size());
    for (size_t at = 0; at < values.size(); ++at) {
      const double wanted = tensor.values[at];
      // Only rng_dump has unspecified elements, so no poison may have leaked in (rule 34).
      if (values[at] == wanted || (port == Port::RngDump && std::isnan(values[at]) && std::isnan(wanted))) continue;
      ASSERT_NEAR(values[at], wanted, 1e-13 * (1 + std::abs(wanted))) << name_of(port) << " element " << at;
    }
  }
}

TEST(Oracles, AgreeOnEveryRule) {
  for (int seed = 0; seed < case_count(600) && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const Prepared run(any_blueprint(seed, {8, 12, 9}));
    expect_close(run.fast(), run.exact({.threads = 1 + seed / 2 % 2}));
  }
}

TEST(Oracles, AgreeOnRules35To39) {
  std::map<Feature, int> seen;
  for (int seed = 0; seed < case_count(400) && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Blueprint blueprint = any_blueprint(seed, {8, 12, 9});
    Random random(seed + 1);
    add_inference_features(random, blueprint);
    const Prepared run(blueprint);
    expect_close(run.fast(), run.exact());
    for (const Feature feature : all_features()) seen[feature] += features_of(run.problem).has(feature) ? 1 : 0;
  }
  for (const Feature feature : {Feature::BlockDescale, Feature::View, Feature::FirstKeys, Feature::CuSeqLen}) {
    EXPECT_GT(seen[feature], 40) << name_of(feature);
  }
}

TEST(Oracles, AgreeAcrossBlocksOfRowsAndKeys) {
  for (int seed = 0; seed < case_count(60) && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Blueprint blueprint = any_blueprint(seed, seed % 4 < 2 ? Sizes{2, 1300, 2} : Sizes{300, 8, 2});
    blueprint.q_heads = blueprint.k_heads = blueprint.v_heads = 1;
    const Prepared run(blueprint);
    expect_close(run.fast(), run.exact());
  }
}

// Large enough for products in integers, and with inputs that leave no, few or many residuals.
Blueprint integer_blueprint(int seed) {
  Random random(seed);
  Blueprint blueprint = plain_blueprint({random.between(128, 200), random.between(128, 300), random.between(32, 70)});
  blueprint.seed = seed;
  blueprint.type = random.pick({DataType::BFloat16, DataType::BFloat16, DataType::Fp8E5M2});
  blueprint.attributes.left_bound = random.pick({-1, 21});
  const Recipe negative_limit = Recipe::fixed(-0.99);
  const Recipe sparse{.kind = Recipe::Kind::Sprinkled, .density = 0.98};
  blueprint.recipes[Port::K] = random.pick({Recipe::bell(1), Recipe::bell(1), negative_limit, sparse});
  blueprint.recipes[Port::Q] = random.pick({Recipe::bell(1), Recipe::bell(1e-39), negative_limit, sparse});
  if (random.chance(0.3)) blueprint.recipes[Port::Q].lead = {.base = 1e-20, .spike = 100, .spike_row = 127};
  return blueprint;
}

TEST(Oracles, AgreeOnProductsInIntegers) {
  for (int seed = 0; seed < case_count(24) && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const Prepared run(integer_blueprint(seed));
    const OracleOptions options{.sample = {{0, 0, 126, 128}}};
    const Expected fast = run.fast(options);
    expect_close(fast, run.exact(options));
    expect_rows_within(fast, run.fast());
  }
}

TEST(FastOracle, GradientsAreTheSameWithProductsInIntegers) {
  Blueprint blueprint = plain_blueprint({130, 150, 33}, {Feature::Backward});
  blueprint.attributes = {.scale = 0.1F, .left_bound = 40};
  const Prepared narrow(blueprint);
  blueprint.type = DataType::Float;
  Prepared wide(blueprint);
  for (const Port port : wide.problem.ports(Role::Input)) {
    blank_tensor(wide.problem, port).for_each_row([&](int64_t, int64_t batch, int64_t head, int64_t row) {
      for (Index4 at{batch, head, row, 0}; at[3] < wide.problem.layout(port).shape[3]; ++at[3])
        wide.set(port, at, narrow.get(port, at));
    });
  }
  expect_close(narrow.fast(), wide.fast());
}

TEST(Oracles, AgreeOnASampleOfALargeProblem) {
  Blueprint blueprint = plain_blueprint({100'000, 100'000, 4}, {Feature::Stats});
  blueprint.q_heads = 2;
  blueprint.attributes.left_bound = 300;
  blueprint.attributes.right_bound = 7;
  const Prepared run(blueprint);
  const OracleOptions options{.sample = {{0, 1, 99'998, 100'000}, {0, 0, 70'000, 70'014}}};
  const Expected exact = run.exact(options);
  EXPECT_EQ(exact.outputs.at(Port::O).row_count(), 16);
  expect_close(run.fast(options), exact);
}

TEST(FastOracle, ThreadsAndSimdLevelChangeNoBit) {
  const SimdLevel usual = simd_level();
  for (int seed = 0; seed < case_count(60) && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Blueprint blueprint = any_blueprint(seed, seed % 4 < 2 ? Sizes{220, 80, 20} : Sizes{14, 300, 70});
    Random random(seed);
    if (random.chance(0.5)) make_hostile(random, blueprint);
    const Prepared run(seed % 10 == 0 ? integer_blueprint(seed) : blueprint);
    const Expected expected = run.fast();
    expect_identical(expected, run.fast({.threads = 3}));
    expect_rows_within(run.fast({.error_terms = false}), expected);
    for (const SimdLevel level : supported_simd_levels()) {
      force_simd_level(level);
      expect_identical(expected, run.fast());
    }
    force_simd_level(usual);
  }
}

TEST(FastOracle, RefusesALevelThatTheProcessorLacks) {
  if (supported_simd_levels().back() == SimdLevel::Avx512) GTEST_SKIP() << "this processor has every level";
  EXPECT_THROW(force_simd_level(SimdLevel::Avx512), InputError);
}

TEST(FastOracle, ASampleChangesNoBit) {
  for (int seed = 0; seed < case_count(200) && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const Prepared run(any_blueprint(seed, {150, 150, 8}));
    const Problem& problem = run.problem;
    Random random(seed);
    const int64_t batch = random.between(0, problem.batches - 1);
    const int64_t first = problem.is_backward() ? 0 : random.between(0, problem.max_queries - 1);
    Sample sample;
    for (int64_t head = 0; head < problem.q_heads; ++head) sample.push_back({batch, head, first, problem.max_queries});
    expect_rows_within(run.fast({.sample = sample}), run.fast());
  }
}

TEST(FastOracle, Rules16To25DenseRaggedAndPagedFormsAgree) {
  using enum Feature;
  for (int seed = 0; seed < case_count(200) && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Blueprint blueprint = any_blueprint(seed, {20, 40, 8});
    const Features common = blueprint.features.without({RaggedQ, RaggedKv, Paged, PackedTable}) | Features{Padded};
    blueprint.features = common;
    const Expected dense = Prepared(blueprint).fast();
    for (const Features form : {Features{RaggedQ, RaggedKv}, {RaggedQ}, {Paged}, {RaggedQ, Paged, PackedTable}}) {
      if (form.has(Paged) && common.has(Backward)) continue;
      blueprint.features = common | form;
      expect_rows_within(Prepared(blueprint).fast(), dense);
    }
  }
}

// The sum of dO * O over the live rows, from the exact forward oracle.
double loss(const Prepared& forward, const Prepared& backward) {
  const Expected expected = forward.exact();
  const ExpectedTensor& o = expected.outputs.at(Port::O);
  double sum = 0;
  o.for_each_row([&](int64_t position, int64_t batch, int64_t head, int64_t row) {
    for (int64_t x = 0; x < o.columns && row < forward.problem.queries[batch]; ++x) {
      sum += o.row(position)[x] * backward.get(Port::DO, {batch, head, row, x});
    }
  });
  return sum;
}

// Moves an input along a random direction, and returns the change in the loss that its gradient predicts.
double nudge(Prepared& forward, Port input, const ExpectedTensor& gradient, double step) {
  Random random(0);
  double predicted = 0;
  gradient.for_each_row([&](int64_t position, int64_t batch, int64_t head, int64_t row) {
    for (int64_t x = 0; x < gradient.columns; ++x) {
      const double change = step * (random.unit() - 0.5);
      forward.set(input, {batch, head, row, x}, forward.get(input, {batch, head, row, x}) + change);
      predicted += change * gradient.row(position)[x];
    }
  });
  return predicted;
}

TEST(ExactOracle, Rules28To30GradientsMatchFiniteDifferences) {
  constexpr double kStep = 1e-5;
  std::map<Port, int> nonzero;
  for (int seed = 0; seed < case_count(120) && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    Blueprint blueprint = random_blueprint(random, Direction::Backward, {4, 5, 3}, DataType::Double);
    blueprint.bias_type = blueprint.sink_type = DataType::Double;
    blueprint.recipes[Port::DropoutScale] = Recipe::fixed(2);
    blueprint.recipes[Port::DropoutScaleInv] = Recipe::fixed(0.5);
    const Prepared backward(blueprint);
    const Expected gradients = backward.exact();
    blueprint.features = blueprint.features.without({Feature::Backward, Feature::BiasGradient, Feature::SinkGradient});
    blueprint.q_packing.with_lengths = backward.problem.has(Port::SeqLenQ);
    for (const auto& [input, port] : {std::pair{Port::Q, Port::DQ},
                                      {Port::K, Port::DK},
                                      {Port::V, Port::DV},
                                      {Port::Bias, Port::DBias},
                                      {Port::Sink, Port::DSink}}) {
      if (!backward.problem.has(port)) continue;
      Prepared up(blueprint);
      Prepared down(blueprint);
      const double predicted = nudge(up, input, gradients.outputs.at(port), kStep) / kStep;
      nudge(down, input, gradients.outputs.at(port), -kStep);
      EXPECT_NEAR((loss(up, backward) - loss(down, backward)) / (2 * kStep), predicted, 1e-7) << name_of(port);
      nonzero[port] += std::abs(predicted) > 1e-3 ? 1 : 0;
    }
  }
  for (const Port port : {Port::DQ, Port::DK, Port::DV, Port::DBias, Port::DSink}) EXPECT_GT(nonzero[port], 5);
}

}  // namespace
}  // namespace attest::test
