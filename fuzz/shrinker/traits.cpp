#include "attest/fuzz/shrinker/traits.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "attest/reference/feature.hpp"

namespace attest {
namespace {

class TraitList {
 public:
  void add(const char* name, bool present) {
    if (present) traits.insert(name);
  }
  Traits traits;
};

void add_length_traits(const Problem& problem, TraitList& list) {
  for (int64_t batch = 0; batch < problem.batches; ++batch) {
    const int64_t queries = problem.queries[batch];
    const int64_t keys = problem.keys[batch];
    list.add("no-queries", queries == 0);
    list.add("no-keys", keys == 0);
    list.add("empty-rows", queries > 0 && (problem.visible_keys(batch, 0).empty() ||
                                           problem.visible_keys(batch, queries - 1).empty()));
    list.add("long-rows", keys > 2048);
  }
}

void add_address_traits(const Problem& problem, TraitList& list) {
  for (const auto& layout : problem.layouts) {
    if (!layout) continue;
    list.add("past-16MiB", layout->bytes() > uint64_t{1} << 24);
    list.add("past-2GiB", layout->bytes() > uint64_t{1} << 31);
    list.add("past-4GiB", layout->bytes() > uint64_t{1} << 32);
    list.add("strided-columns", layout->strides[3] > 1 && layout->shape[3] > 1);
  }
  list.add("straddle", problem.spec.placement.straddle);
  list.add("exact-alignment", problem.spec.placement.exact_alignment);
}

void add_input_traits(const Problem& problem, TraitList& list) {
  list.add("scale-zero", problem.scale == 0);
  list.add("scale-negative", problem.scale < 0);
  list.add("scale-unset", !problem.attributes().scale && !problem.has(Port::Scale));
  list.add("shaped-scores", problem.recipe(Port::K).lead.has_value());
  const Recipe values = problem.recipe(Port::V);
  list.add("tiny-values", values.hi > 0 && values.hi < 16 * format_of(problem.layout(Port::V).type).smallest_normal());
}

}  // namespace

Traits traits_of(const Problem& problem) {
  TraitList list;
  const Features features = features_of(problem);
  for (const Feature feature : all_features()) {
    if (features.has(feature)) list.traits.emplace(name_of(feature));
  }
  add_length_traits(problem, list);
  add_address_traits(problem, list);
  add_input_traits(problem, list);
  return std::move(list.traits);
}

std::string describe(const Problem& problem) {
  const auto pair = [](int64_t first, int64_t second) {
    return first == second ? fmt::format("{}", first) : fmt::format("{}/{}", first, second);
  };
  const auto lengths = [](const std::vector<int64_t>& live, int64_t maximum) {
    const bool all_full = std::count(live.begin(), live.end(), maximum) == std::ssize(live);
    return all_full || live.size() > 8 ? fmt::format("{}", maximum)
                                       : fmt::format("{}[{}]", maximum, fmt::join(live, ","));
  };
  return fmt::format("{} {}B={} H={} Sq={} Skv={} D={}, {}", name_of(problem.layout(Port::Q).type),
                     problem.is_backward() ? "backward " : "", problem.batches, pair(problem.q_heads, problem.k_heads),
                     lengths(problem.queries, problem.max_queries), lengths(problem.keys, problem.max_keys),
                     pair(problem.qk_dim, problem.v_dim), describe(problem.band));
}

}  // namespace attest
