// Batches, heads and lengths: at tile edges, far apart, and empty.
#include <algorithm>

#include "attest/fuzz/generator/draws.hpp"
#include "attest/reference/support/arithmetic.hpp"

namespace attest::generator {
namespace {

// In query-key pairs, rounded up to whole tiles. Small cases find nearly everything, and there can be more of them.
constexpr int64_t kUsualWork = int64_t{1} << 16;
constexpr int64_t kLargeWork = int64_t{1} << 20;
constexpr uint64_t kDrawsPerLargeGrid = 4000;  // each takes seconds

// The shares are of lengths that span three tiles or more, and one or two. The rest end inside the first tile.
int64_t draw_length(Random& random, int64_t tile, double long_share, double tile_share) {
  const double choice = random.unit();
  if (choice < long_share) return near_edge(random, tile, 3, random.pick({3, 3, 4, 4, 9}));
  if (choice < long_share + tile_share) return near_edge(random, tile, 1, random.pick({1, 2}));
  return random.chance(0.45) ? random.between(1, 8) : near_edge(random, std::min<int64_t>(tile, 16), 1, 4);
}

void draw_extents(const Aim& aim, Random& random, Blueprint& blueprint) {
  const KernelProfile& profile = aim.profile;
  int64_t queries = draw_length(random, profile.query_tile, 0.04, 0.3);
  int64_t keys = draw_length(random, profile.key_tile, 0.35, 0.35);
  const double choice = random.unit();
  if (choice < 0.03) {
    // A row so long that one key is a small part of it.
    queries = random.between(1, 40);
    keys = near_edge(random, 1024, random.pick({2, 8, 9}), 9);
  } else if (choice < 0.032) {
    queries = near_edge(random, 1024, 2, 17);
    keys = random.between(1, 2 * profile.key_tile);
  } else if (choice < 0.036) {
    // dK and dV then sum thousands of terms, and whole workgroups find no key.
    queries = near_edge(random, 256, 2, 16);
    keys = random.between(1, 2);
  } else if (choice < 0.05) {
    keys = near_edge(random, profile.key_tile, 8, 20);
  } else if (choice < 0.22) {
    queries = keys;
  }
  if (profile.query_limit > 0 && queries > profile.query_limit) queries = random.between(1, profile.query_limit);
  blueprint.max_queries = std::min(aim.pinned(kQueries, queries), aim.space.max_length);
  blueprint.max_keys = std::min(aim.pinned(kKeys, keys), aim.space.max_length);
}

void draw_heads(const Aim& aim, Random& random, Blueprint& blueprint) {
  const int64_t per_head =
      round_up(blueprint.max_queries, aim.profile.query_tile) * round_up(blueprint.max_keys, aim.profile.key_tile);
  const int64_t budget = (random.chance(0.06) ? kLargeWork : kUsualWork) / per_head;

  int64_t batches = random.pick({1, 1, 2, 2, 2, 3, 3, 4, 5, 8});
  int64_t kv_heads = random.pick({1, 1, 1, 2, 2, 3, 4, 8});
  if (aim.profile.required.has(Feature::View)) kv_heads = 1;  // a latent cache
  int64_t group = blueprint.features.has(Feature::Gqa) ? random.pick({2, 2, 2, 3, 4, 4, 6, 8, 16, 24}) : 1;
  const bool fixed_group = !aim.profile.group_sizes.empty();
  if (fixed_group) group = random.pick(aim.profile.group_sizes);
  // Such a group cannot be halved below. One that is far over the budget is drawn again, once or twice.
  for (int tries = 0; fixed_group && tries < 2 && group > std::max<int64_t>(2 * budget, 2); ++tries) {
    group = random.pick(aim.profile.group_sizes);
  }
  // Large tiles leave room for few heads in all. A second batch or a second KV head stays, since each has address code.
  const int64_t* spared = budget < 1                                                      ? nullptr
                          : random.chance(0.5) || aim.profile.required.has(Feature::View) ? &batches
                                                                                          : &kv_heads;
  while (batches * kv_heads * group > std::max<int64_t>(budget, 1)) {
    std::vector<int64_t*> reducible;
    for (int64_t* count : {&batches, &kv_heads}) {
      if (*count > (count == spared ? 2 : 1)) reducible.push_back(count);
    }
    if (group > 2 && !fixed_group) reducible.push_back(&group);
    if (reducible.empty()) break;
    int64_t* count = random.pick(reducible);
    *count = (*count + 1) / 2;
  }

  blueprint.batches = std::min(aim.pinned(kBatches, batches), aim.space.max_batches);
  kv_heads = aim.pinned(kKvHeads, kv_heads);
  blueprint.q_heads = kv_heads * aim.pinned(kGroupSize, group);
  blueprint.k_heads = blueprint.v_heads = kv_heads;
  if (blueprint.features.has(Feature::UnequalKvHeads)) {
    (random.chance(0.5) ? blueprint.k_heads : blueprint.v_heads) =
        kv_heads > 1 && random.chance(0.5) ? 1 : blueprint.q_heads;
  }
}

// As many workgroups as the space allows, with next to nothing for each to do.
void enlarge_grid(const Aim& aim, Blueprint& blueprint) {
  constexpr int64_t kMostWorkgroups = 65537;
  const int64_t copies =
      aim.profile.required.has(Feature::View) ? 1 : std::max<int64_t>(aim.space.max_heads / blueprint.q_heads, 1);
  blueprint.batches = std::min(aim.space.max_batches, kMostWorkgroups);
  const int64_t factor = std::min(copies, divide_up(kMostWorkgroups, blueprint.batches * blueprint.q_heads));
  for (int64_t* heads : {&blueprint.q_heads, &blueprint.k_heads, &blueprint.v_heads}) *heads *= factor;
  blueprint.max_queries = std::min<int64_t>(blueprint.max_queries, 2);
  blueprint.max_keys = std::min<int64_t>(blueprint.max_keys, 3);
}

std::vector<int64_t> draw_lengths(Random& random, int64_t batches, int64_t maximum, int64_t tile,
                                  double share_of_empty) {
  std::vector<int64_t> lengths(batches);
  for (int64_t& length : lengths) {
    length = random.chance(0.5) ? random.between(1, maximum) : near_edge(random, tile, 1, divide_up(maximum, tile));
    length = random.chance(share_of_empty) ? 0 : std::min(length, maximum);
  }
  if (random.chance(0.8)) lengths[random.between(0, batches - 1)] = maximum;
  return lengths;
}

}  // namespace

int64_t near_edge(Random& random, int64_t tile, int64_t min_tiles, int64_t max_tiles) {
  const int64_t edge = tile * random.between(min_tiles, max_tiles);
  return std::max<int64_t>(edge + (random.chance(0.65) ? random.between(-1, 1) : -random.between(0, tile - 1)), 1);
}

void draw_shape(const Aim& aim, Random& random, Blueprint& blueprint) {
  draw_extents(aim, random, blueprint);
  draw_heads(aim, random, blueprint);
  if (aim.pins == Sizes() && Random(random).bits() % kDrawsPerLargeGrid == 0) enlarge_grid(aim, blueprint);
  const double share_of_empty = random.chance(0.4) ? 0.3 : 0;
  blueprint.queries =
      draw_lengths(random, blueprint.batches, blueprint.max_queries, aim.profile.query_tile, share_of_empty);
  blueprint.keys = draw_lengths(random, blueprint.batches, blueprint.max_keys, aim.profile.key_tile, share_of_empty);
  if (blueprint.max_queries == blueprint.max_keys && random.chance(0.6)) blueprint.keys = blueprint.queries;
  if (aim.pins[kQueries] != 0) blueprint.queries.front() = blueprint.max_queries;
  if (aim.pins[kKeys] != 0) blueprint.keys.front() = blueprint.max_keys;
}

}  // namespace attest::generator
