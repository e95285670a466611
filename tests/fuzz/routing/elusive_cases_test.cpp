#include "attest/fuzz/routing/gate/elusive_cases.hpp"

#include <gtest/gtest.h>

namespace attest::routing {
namespace {

Draw sized(int64_t queries, int64_t keys) { return {.blueprint = {.max_queries = queries, .max_keys = keys}}; }

TEST(ElusiveCases, ATailIsRareUntilAFullTileOfQueriesHasEndedThere) {
  TailCensus census({.query_tile = 256, .key_tile = 64});
  const auto chosen_keys = [&] {
    return census.draw_rare_tail([](int64_t attempt) { return sized(256, attempt == 7 ? 104 : 65); })
        .blueprint.max_keys;
  };
  const auto add = [&](const Draw& draw) { census.add(resolve(build_case(draw.blueprint))); };
  add(sized(256, 1));
  for (int times = 0; times < 3; ++times) add(sized(1, 40));
  EXPECT_EQ(chosen_keys(), 104);
  add(sized(256, 40));
  EXPECT_EQ(chosen_keys(), 65);
}

TEST(ElusiveCases, TheFirstDrawWithAFarOffsetIsTaken) {
  const auto drawing = [](int64_t attempt) {
    Draw draw = sized(1, attempt);
    draw.blueprint.batches = 3;
    draw.blueprint.arrangements[Port::K].padding[0] = attempt < 5 ? 1 << 20 : 1 << 29;
    return draw;
  };
  EXPECT_EQ(draw_far_offset(drawing).blueprint.max_keys, 5);
}

TEST(ElusiveCases, EachSizeIsLargeInItsTurn) {
  const auto engine = open_engine("builtin", "gfx942");
  const Generator generator(*engine, {});
  Random random(0);
  Sizes largest{};
  for (int64_t turn = 0; turn < 10; ++turn) {
    const Draw draw = generator.draw(turn, with_large_size(turn, generator.space(), random));
    const Sizes sizes = sizes_of(resolve(build_case(draw.blueprint)));
    std::ranges::transform(largest, sizes, largest.begin(), std::ranges::max);
    EXPECT_LT(sizes[kQueries] * sizes[kKeys], 1'000'000);
  }
  EXPECT_GT(largest[kQueries], 10'000);
  EXPECT_GT(largest[kKeys], 10'000);
  EXPECT_GT(largest[kBatches], 32);
  EXPECT_GT(largest[kKvHeads], 64);
  EXPECT_GT(largest[kGroupSize], 64);
}

}  // namespace
}  // namespace attest::routing
