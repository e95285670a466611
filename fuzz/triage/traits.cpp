#include "attest/fuzz/triage/traits.hpp"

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

// Kernels step along each axis with arithmetic of its own, so an overflow on one must not hide that on another.
void add_stride_traits(const Problem& problem, const Layout& layout, TraitList& list) {
  const std::vector<int64_t>& written = problem.graph().find(layout.uid)->strides;
  // Kernels use the row stride even of a single row, which the layout has dropped.
  const int64_t row = written.size() == 4 ? written[2] : layout.strides[2];
  const int64_t far = (int64_t{1} << 23) / size_of(layout.type);
  list.add("far-rows", row >= far / std::max<int64_t>(layout.shape[2] - 1, 1));
  list.add("far-heads", layout.shape[1] > 1 && layout.strides[1] >= far);
  list.add("far-batches", layout.storage == Storage::Dense && layout.strides[0] >= far);
  list.add("short-row-stride", row < layout.shape[3] && layout.strides[3] == 1);
}

void add_address_traits(const Problem& problem, TraitList& list) {
  for (const auto& layout : problem.layouts) {
    if (!layout) continue;
    list.add("past-16MiB", layout->bytes() > uint64_t{1} << 24);
    list.add("past-2GiB", layout->bytes() > uint64_t{1} << 31);
    list.add("past-4GiB", layout->bytes() > uint64_t{1} << 32);
    list.add("strided-columns", layout->strides[3] > 1 && layout->shape[3] > 1);
    add_stride_traits(problem, *layout, list);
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
