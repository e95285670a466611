#include "attest/oracles/probes/mask_probe.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "attest/oracles/compare.hpp"
#include "oracles/random_blueprints.hpp"

namespace attest::test {
namespace {

using Misreading = std::function<void(Problem&)>;
using Corruption = std::function<double(const Index4&, double)>;

// An engine that computes a misread problem exactly, and then corrupts O.
ProbeRunner engine(const Misreading& misread = {}, const Corruption& corrupt = {}) {
  return [=](const Problem& problem) {
    Prepared run(problem.spec);
    if (misread) misread(run.problem);
    Expected outputs = run.fast({.error_terms = false});
    if (corrupt) {
      ExpectedTensor& o = outputs.outputs.at(Port::O);
      o.for_each_row([&](int64_t position, int64_t batch, int64_t head, int64_t row) {
        for (int64_t x = 0; x < o.columns; ++x) o.row(position)[x] = corrupt({batch, head, row, x}, o.row(position)[x]);
      });
    }
    run.store(outputs);
    return std::optional(std::move(run.data));
  };
}

std::string diagnosis_of(const Blueprint& blueprint, const ProbeRunner& run, int max_runs = 48) {
  const std::optional<MaskDiagnosis> diagnosis = diagnose_mask(build_case(blueprint), run, max_runs);
  return diagnosis ? diagnosis->summary : "none";
}

Blueprint windowed(Features features = {}) {
  Blueprint blueprint = plain_blueprint({70, 100, 16}, features);
  blueprint.attributes.left_bound = 32;
  blueprint.attributes.right_bound = 0;
  return blueprint;
}

TEST(MaskProbe, FindsNothingInACorrectEngine) {
  for (int seed = 0; seed < 100; ++seed) {
    Random random(seed);
    const Direction direction = random.pick({Direction::Forward, Direction::Backward});
    EXPECT_EQ(diagnosis_of(random_blueprint(random, direction, {9, 9, 9}, DataType::Half), engine()), "none") << seed;
  }
}

TEST(MaskProbe, NamesTheBandThatWasComputed) {
  const std::string asked = "; asked for top-left, left bound 32, right bound 0";
  for (const Features features :
       {Features{}, {Feature::Backward}, {Feature::Bias, Feature::Sink, Feature::DropoutPhilox}}) {
    const auto computing = [&](const Band& band) {
      return diagnosis_of(windowed(features), engine([band](Problem& problem) { problem.band = band; }));
    };
    EXPECT_EQ(computing({33, 0, Diagonal::TopLeft}), "top-left, left bound 33, right bound 0" + asked);
    EXPECT_EQ(computing({32, 0, Diagonal::BottomRight}), "bottom-right, left bound 32, right bound 0" + asked);
    EXPECT_EQ(computing({33, 0, Diagonal::BottomRight}), "bottom-right, left bound 33, right bound 0" + asked);
    EXPECT_EQ(computing({32, -1, Diagonal::TopLeft}),
              "top-left, left bound 32, right bound 0, less its last key" + asked);
    EXPECT_EQ(computing({}), "no mask" + asked);
  }
}

TEST(MaskProbe, FindsTheLastOf8192KeysDroppedInAFewRuns) {
  EXPECT_EQ(diagnosis_of(plain_blueprint({2, 8192, 16}), engine([](Problem& problem) { --problem.keys[0]; }), 6),
            "the last key is dropped");
}

TEST(MaskProbe, FindsKeysOfAnotherBatch) {
  Blueprint blueprint = plain_blueprint({4, 20, 8}, {Feature::RaggedQ, Feature::RaggedKv});
  blueprint.batches = 3;
  blueprint.keys = {20, 10, 15};
  EXPECT_EQ(diagnosis_of(blueprint, engine([](Problem& problem) { problem.keys[1] += 3; })),
            "batch 1 reads 3 keys of batch 2");
}

TEST(MaskProbe, FindsAnIgnoredBlockMask) {
  Blueprint blueprint = plain_blueprint({2, 300, 64}, {Feature::BlockMask});
  blueprint.recipes[Port::BlockMask] = Recipe::fixed(0b101);
  EXPECT_EQ(
      diagnosis_of(blueprint, engine([](Problem& problem) { problem.spec.graph.uid_at(Port::BlockMask).reset(); })),
      "the block mask is ignored");
}

TEST(MaskProbe, DrawsAMaskThatIsNoBandAndGivesACaseThatFails) {
  Blueprint blueprint = plain_blueprint({3, 4, 4});
  blueprint.q_heads = 2;
  blueprint.attributes.causal_mask = true;
  const ProbeRunner run = [](const Problem& problem) {
    if (problem.recipe(Port::V).kind != Recipe::Kind::Indicator) return engine()(problem);
    const int64_t first = problem.recipe(Port::V).first_row;
    return engine({}, [=](const Index4& at, double o) { return at == Index4{0, 1, 2, 1 - first} ? 0 : o; })(problem);
  };
  const std::optional<MaskDiagnosis> diagnosis = diagnose_mask(build_case(blueprint), run);
  ASSERT_TRUE(diagnosis);
  EXPECT_EQ(diagnosis->summary, "row 2 of batch 0, head 1 misses key 1 (pairs of query and key: 1 missing, 0 extra)");
  EXPECT_TRUE(diagnosis->drawing.ends_with("\n#...\n##..\n#-#.\n")) << diagnosis->drawing;
  EXPECT_EQ(diagnosis->picture.at(2, 1), MaskCell::Missing);
  const Prepared probe(diagnosis->probe);
  EXPECT_EQ(compare(probe.problem, probe.fast(), {}, *run(probe.problem)).mismatches.size(), 1U);
}

TEST(MaskProbe, DoesNotCallAValueFaultAMaskFault) {
  for (const Corruption& corrupt : std::initializer_list<Corruption>{
           [](const Index4&, double o) { return o * 1.01; }, [](const Index4&, double o) { return -o; },
           [](const Index4&, double o) { return o + 1e-3; }, [](const Index4&, double) { return 0.0; },
           [](const Index4& at, double o) { return at[2] == 5 ? NAN : o; },
           [](const Index4& at, double o) { return at[2] == 5 ? 0 : o; },
           [](const Index4& at, double o) { return at[3] == 3 ? 0 : o; },
           [](const Index4& at, double o) { return at[3] % 2 == 0 ? 0 : o; },
           [](const Index4& at, double o) { return at[3] < 12 ? 0 : o; },
           [](const Index4& at, double o) { return at[3] >= 8 ? 0 : o; }}) {
    EXPECT_EQ(diagnosis_of(windowed(), engine({}, corrupt)), "none");
  }
  EXPECT_EQ(diagnosis_of(windowed(), engine([](Problem& problem) { problem.scale = 1; })), "none");
  EXPECT_EQ(diagnosis_of(windowed(), [](const Problem&) { return std::nullopt; }), "none");
}

TEST(MaskProbe, ASingleProbeExposesOneExtraKey) {
  const Prepared probe(as_mask_probe(build_case(windowed({Feature::DropoutPhilox, Feature::RngDump})), 16));
  const auto mismatches = [&](const ProbeRunner& run) {
    return compare(probe.problem, probe.fast(), {}, *run(probe.problem)).mismatches;
  };
  EXPECT_TRUE(mismatches(engine()).empty());
  const std::vector<Mismatch> found = mismatches(engine([](Problem& problem) { problem.band.left = 33; }));
  ASSERT_EQ(found.size(), 1U);
  EXPECT_EQ(found[0].bound, 0);
}

}  // namespace
}  // namespace attest::test
