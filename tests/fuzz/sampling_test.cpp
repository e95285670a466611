#include "attest/fuzz/runner/sampling.hpp"

#include <gtest/gtest.h>

#include <set>

#include "attest/reference/cases/blueprint.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/tensor_data.hpp"

namespace attest {
namespace {

Blueprint huge(Features features = {}) {
  return {.features = features,
          .batches = 8,
          .q_heads = 128,
          .k_heads = 32,
          .v_heads = 32,
          .max_queries = 8200,
          .max_keys = 8200};
}

struct Reach {
  explicit Reach(const Blueprint& blueprint) : problem(resolve(build_case(blueprint))), sample(choose_sample(problem)) {
    for (const RowRange& range : sample) {
      batches.insert(range.batch);
      pairs.emplace(range.batch, range.head);
      for (int64_t row = range.begin; row < std::min(range.end, problem.queries[range.batch]); ++row) {
        if (!problem.visible_keys(range.batch, row).empty()) heads.insert(range.head);
      }
    }
  }

  Problem problem;
  Sample sample;
  std::set<int64_t> batches;
  std::set<int64_t> heads;  // with a row that sees a key
  std::set<std::pair<int64_t, int64_t>> pairs;
};

TEST(Samples, ASmallProblemRunsWhole) { EXPECT_TRUE(Reach({.max_queries = 2048, .max_keys = 2048}).sample.empty()); }

TEST(Samples, ABackwardProblemOfOneBatchRunsWhole) {
  Blueprint blueprint = huge({Feature::Backward});
  blueprint.batches = 1;
  EXPECT_TRUE(Reach(blueprint).sample.empty());
}

TEST(Samples, KeepTheExtremeRows) {
  const Sample forward = Reach(huge()).sample;
  EXPECT_EQ(forward.front(), (RowRange{0, 0, 0, 64}));
  EXPECT_EQ(forward.back(), (RowRange{7, 127, 8192, 8200}));
  const Sample backward = Reach(huge({Feature::Backward})).sample;
  EXPECT_EQ(backward.front(), (RowRange{0, 0, 0, 8200}));
  EXPECT_EQ(backward.back(), (RowRange{7, 127, 0, 8200}));
}

TEST(Samples, ReachEveryHeadAndBatch) {
  for (const Features features : {Features{}, Features{Feature::Backward}}) {
    for (const int64_t batches : {2, 7, 300}) {
      Blueprint blueprint = huge(features);
      blueprint.batches = batches;
      blueprint.max_queries = blueprint.max_keys = 2048;
      const Reach reach(blueprint);
      EXPECT_EQ(std::ssize(reach.batches), batches);
      EXPECT_EQ(reach.heads.size(), 128U);
    }
  }
}

TEST(Samples, DoNotSpendAHeadOnRowsWithoutKeys) {
  for (const Features features : {Features{Feature::Padded}, Features{Feature::Padded, Feature::Backward}}) {
    Blueprint blueprint = huge(features);
    blueprint.queries = {0, 8200, 8200, 0};
    blueprint.keys = {8200, 0, 100};
    blueprint.attributes.causal_mask_bottom_right = true;
    const Reach reach(blueprint);
    EXPECT_EQ(reach.batches.size(), 8U);
    EXPECT_EQ(reach.heads.size(), 128U);
  }
}

TEST(Samples, HoldAsManyPairsAsWorkAndMemoryAfford) {
  Blueprint blueprint{.batches = 4, .q_heads = 33, .max_queries = 2048, .max_keys = 2048};
  EXPECT_EQ(Reach(blueprint).pairs.size(), 4U * 33);
  blueprint.batches = 64;
  EXPECT_EQ(Reach(blueprint).pairs.size(), 256U);  // 2^27 over 256 rows of 2,048 keys

  blueprint.max_queries = 16384;
  const Reach tall(blueprint);
  EXPECT_NEAR(footprint(tall.problem, tall.sample), 0.99 * 0x1p30, 0.01 * 0x1p30);
}

TEST(Samples, AreChargedForThePagesThatTheyFill) {
  for (const AxisOrder order : {AxisOrder::BHSD, AxisOrder::BSHD}) {
    Blueprint blueprint{.batches = 4, .q_heads = 64, .max_queries = 256, .max_keys = 1};
    blueprint.arrangements[Port::Q].order = blueprint.arrangements[Port::O].order = order;
    const Problem problem = resolve(build_case(blueprint));
    Sample sample;
    for (int64_t head = 0; head < 64; ++head) sample.push_back({head / 16, head, 0, 256});
    const size_t pages = materialize(problem, sample).at(problem.layout(Port::Q).uid).touched_pages().size();
    const double filled = 2.0 * pages * SparseBuffer::kPageSize;  // O is laid out like Q
    EXPECT_GE(footprint(problem, sample), filled);
    EXPECT_LE(footprint(problem, sample), 2.1 * filled);
  }
}

TEST(Samples, AreRefusedRatherThanLeaveOutAHead) {
  Blueprint blueprint = huge({Feature::Backward});
  blueprint.max_queries = blueprint.max_keys = 32768;
  EXPECT_THROW(Reach{blueprint}, Unsupported);
}

}  // namespace
}  // namespace attest
