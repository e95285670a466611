#include <gtest/gtest.h>

#include <numeric>
#include <set>

#include "attest/fuzz/routing/record/answer.hpp"
#include "attest/fuzz/routing/record/launch_text.hpp"
#include "attest/fuzz/routing/requests/covers.hpp"
#include "attest/fuzz/routing/requests/meaning.hpp"
#include "attest/kernels/argument_block.hpp"
#include "attest/oracles/oracle.hpp"
#include "attest/oracles/probes/mask_probe.hpp"
#include "attest/reference/support/random.hpp"
#include "support.hpp"

namespace attest::routing {
namespace {

TEST(RouteSpace, TheDefaultIsLargeAndHasEveryKindOfRequest) {
  const RequestSpace space = default_space({{"rounding", {"a", "b"}}}, {});
  EXPECT_GE(space.size(), 18144);
  Features seen;
  bool past_2_gib = false;
  for (size_t request = 0; request < space.size(); ++request) {
    const auto problem = space.problem(request);
    ASSERT_TRUE(problem) << space.label(request);
    seen = seen | features_of(*problem);
    past_2_gib = past_2_gib || problem->layout(Port::Q).bytes() >> 31 != 0;
  }
  using enum Feature;
  const Features wanted{Backward, Padded, RaggedQ, RaggedKv, Paged, Gqa, Causal, RightBound, Window, BottomRight, Sink};
  EXPECT_TRUE(wanted.without(seen).empty());
  EXPECT_TRUE(past_2_gib);
  EXPECT_EQ(space.spec(space.size() - 1).options, (Options{{"rounding", "b"}}));
}

TEST(LaunchText, NamesPointersAndTheFirstDifference) {
  const auto text = [](uint32_t last, uint32_t tiles, uint64_t workspace) {
    Plan plan{{{"w", SparseBuffer(workspace)}}, {{.symbol = "k", .grid = {tiles, 2, 1}}}};
    ArgumentBlock block(plan.launches[0]);
    block.point(0, BufferId::tensor(7), 16);
    block.point(24, BufferId::scratch(0));
    block.set(36, last);
    return launch_text(plan);
  };
  EXPECT_EQ(text(255, 3, 64), "k grid=3,2,1 block=1,1,1 lds=0 args=@7+10,0*4,@s0,0,ff workspace=64");
  const auto difference = [&](const std::string& head) {
    const auto [field, was, is] = first_difference(text(255, 3, 64), head);
    return field + ": " + was + " " + is;
  };
  EXPECT_EQ(difference(text(0, 3, 64)), "argument at byte 36: ff 0");
  EXPECT_EQ(difference(text(255, 4, 64)), "grid: 3,2,1 4,2,1");
  EXPECT_EQ(difference(text(255, 3, 32)), "workspace: 64 32");
  EXPECT_EQ(difference(""), "launches: k nothing");
}

// Which keys each row sees, by the exact oracle, which has its own mask code.
std::vector<bool> exact_mask(const Attributes& attributes, int64_t queries, int64_t keys) {
  const Blueprint blueprint{
      .max_queries = queries, .max_keys = keys, .qk_dim = 1, .v_dim = keys, .attributes = attributes};
  const Problem problem = resolve(as_mask_probe(build_case(blueprint), 0));
  const Expected expected = exact_oracle(problem, materialize(problem), {.error_terms = false});
  const std::vector<double>& values = expected.outputs.at(Port::O).values;
  return {values.begin(), values.end()};
}

Attributes random_band(Random& random) {
  const int64_t flag = random.between(0, 5);
  Attributes attributes{.causal_mask = flag == 0, .causal_mask_bottom_right = flag == 1};
  attributes.diagonal_alignment = random.pick({Diagonal::TopLeft, Diagonal::BottomRight});
  if (random.chance(0.6)) attributes.left_bound = random.pick<int64_t>({-1, 1, 2, 3, 4, INT64_MAX});
  if (random.chance(0.6)) attributes.right_bound = random.pick<int64_t>({-1, 0, 1, 2, 3, INT64_MAX});
  return attributes;
}

TEST(Meaning, IsEqualExactlyWhenTheExactMaskIs) {
  Random random(7);
  int twins = 0;
  for (int trial = 0; trial < 400; ++trial) {
    Blueprint first{.max_queries = random.between(1, 4), .max_keys = random.between(1, 4)};
    const bool padded = random.chance(0.3);
    first.features.set(Feature::Padded, padded);
    Blueprint second = first;
    first.attributes = random_band(random);
    second.attributes = random_band(random);
    const auto alike = [&](int64_t queries, int64_t keys) {
      return exact_mask(first.attributes, queries, keys) == exact_mask(second.attributes, queries, keys);
    };
    const bool here = alike(first.max_queries, first.max_keys);
    bool everywhere = here;
    for (int64_t queries = 1; padded && queries <= first.max_queries; ++queries) {
      for (int64_t keys = 1; keys <= first.max_keys; ++keys) everywhere = everywhere && alike(queries, keys);
    }
    const Meaning a = meaning_of(resolve(build_case(first)));
    const Meaning b = meaning_of(resolve(build_case(second)));
    ASSERT_EQ(a.frame, b.frame) << trial;
    ASSERT_EQ(a.these_lengths == b.these_lengths, here) << trial;
    ASSERT_EQ(a.any_lengths == b.any_lengths, everywhere) << trial;
    twins += everywhere;
  }
  EXPECT_GT(twins, 60);
  EXPECT_LT(twins, 340);
}

TEST(Meaning, TakesInTheScaleAndTheTensors) {
  const auto meaning = [](const Blueprint& blueprint) { return meaning_of(resolve(build_case(blueprint))); };
  EXPECT_EQ(meaning({}).any_lengths, meaning({.attributes = {.scale = 1}}).any_lengths);
  EXPECT_NE(meaning({}).any_lengths, meaning({.attributes = {.scale = 0.5}}).any_lengths);
  EXPECT_NE(meaning({}).frame, meaning({.type = DataType::Half}).frame);
}

class Covers : public testing::Test {
 protected:
  std::vector<Cover> covers_of(const std::function<bool(const Problem&, size_t arch)>& is_member) {
    std::vector<size_t> universe(2 * space_->size());
    std::iota(universe.begin(), universe.end(), 0);
    members_.clear();
    for (const size_t row : universe) {
      if (is_member(*space_->problem(row % space_->size()), row / space_->size())) members_.push_back(row);
    }
    return find_covers(table_, members_, universe);
  }

  std::shared_ptr<const RequestSpace> space_ = space_of(R"("batch": [1, 2], "head_size": [32, 64, 128, 256],
      "lengths": [[1, 8], [1, 300], 4, [2, 9]], "alignment": ["top-left", "bottom-right"], "right_bound": [null, 0, 1])");
  FacetTable table_{*space_, {"gfx942", "gfx950"}, 1};
  std::vector<size_t> members_;
};

TEST_F(Covers, AConjunctionIsFoundWithoutNeedlessTerms) {
  const auto covers = covers_of([](const Problem& p, size_t arch) {
    return arch == 1 && p.max_queries == 1 && p.band.diagonal == Diagonal::TopLeft && p.band.right == 0;
  });
  ASSERT_EQ(covers.size(), 1);
  EXPECT_EQ(covers[0].phrase, "gfx950, Sq=1, top-left, right bound 0");
  EXPECT_EQ(covers[0].rows, members_);
  EXPECT_EQ(covers_of([](const Problem& p, size_t) { return p.qk_dim > 32; }).at(0).phrase, "Dqk=64 to 256");
  EXPECT_EQ(covers_of([](const Problem&, size_t) { return true; }).at(0).phrase, "every request");
}

TEST_F(Covers, TheKindOfRequestIsPreferredToSizesThatHappenToFit) {
  const auto covers =
      covers_of([](const Problem& p, size_t) { return p.max_keys > p.max_queries && p.band.right == 1; });
  EXPECT_EQ(covers.at(0).phrase, "Sq<Skv, right bound 1");
}

TEST_F(Covers, ADisjunctionTakesOneCoverPerPart) {
  const auto covers = covers_of([](const Problem& p, size_t) { return p.batches == 2 || p.band.right == 1; });
  ASSERT_EQ(covers.size(), 2);
  EXPECT_EQ(covers[0].phrase, "B=2");
  EXPECT_EQ(covers[1].phrase, "right bound 1");
}

TEST_F(Covers, NoiseIsSplitIntoFewCoversAndExactOnesAdmitNoOutsider) {
  Random random(3);
  const auto covers = covers_of([&](const Problem&, size_t) { return random.chance(0.3); });
  ASSERT_LE(covers.size(), kMaxCovers);
  EXPECT_FALSE(covers.back().exact);
  const std::set<size_t> members(members_.begin(), members_.end());
  std::multiset<size_t> covered;
  for (const Cover& cover : covers) {
    covered.insert(cover.rows.begin(), cover.rows.end());
    for (size_t row = 0; cover.exact && row < 2 * space_->size(); ++row) {
      EXPECT_TRUE(
          !holds(cover.condition, *space_->problem(row % space_->size()), row < space_->size() ? "gfx942" : "gfx950") ||
          members.contains(row))
          << cover.phrase;
    }
  }
  EXPECT_EQ(covered, std::multiset<size_t>(members.begin(), members.end()));
}

TEST(Answers, NumericsScratchAndAMissingHashAreChanges) {
  const Answer base{Answer::Kind::Routed, {{"k", "1"}}, "launch", "", "", Numerics{.weights = DataType::Half}, "table"};
  const auto altered = [&](const std::function<void(Answer&)>& alter) {
    Answer head = base;
    alter(head);
    return std::string(name_of(classify(base, head))) + " " + looser_numerics(base, head);
  };
  EXPECT_EQ(altered([](Answer&) {}), "unchanged ");
  EXPECT_EQ(altered([](Answer& a) { a.scratch = "other"; }), "launch-changed ");
  EXPECT_EQ(altered([](Answer& a) { a.numerics->weights = DataType::Float; }), "numerics-changed ");
  EXPECT_EQ(altered([](Answer& a) { a.numerics->weights = DataType::BFloat16; }), "numerics-changed weights");
  EXPECT_EQ(altered([](Answer& a) { a.numerics->partial_dq = DataType::Half; }), "numerics-changed partial_dq");
  EXPECT_EQ(altered([](Answer& a) { a.numerics->rounding = Rounding::TowardZero; }), "numerics-changed rounding");
  EXPECT_EQ(altered([](Answer& a) { a.numerics.reset(); }), "unchanged ") << "as in a record of version 1";
  const Answer unhashed{Answer::Kind::Routed, {{"k", ""}}};
  EXPECT_EQ(classify(unhashed, unhashed), Change::NoHash);
}

}  // namespace
}  // namespace attest::routing
