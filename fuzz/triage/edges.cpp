#include "attest/fuzz/triage/edges.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "attest/reference/feature.hpp"

namespace attest {
namespace {

using enum Edge::Kind;

Edge edge(Edge::Kind kind, const std::string& key, const std::vector<std::string>& steps = {"yes"}) {
  Edge made{kind};
  for (const std::string& value : steps) made.steps.emplace_back(key, std::vector{value});
  return made;
}

std::vector<std::string> beyond_powers_of_two(int first, int last) {
  std::vector<std::string> steps;
  for (int power = first; power <= last; ++power) steps.push_back(fmt::format(">{}", 1 << power));
  return steps;
}

// A cure that keeps every value cannot be chance, so addresses come first. Sizes come last, since a fault that needs
// something else can also vanish from a smaller case.
std::vector<Edge> all_edges(int64_t key_tile) {
  const std::vector<std::string> far{">=4MiB", ">=1GiB", ">=2GiB", ">=4GiB"};
  std::vector<Edge> edges{edge(Address, "straddle"),
                          edge(Address, "any.page_offset", far),
                          edge(Address, "any.page_number", {">=65536", ">=8388608", ">=16777216"}),
                          edge(Address, "any.row_stride_bytes", {">=1MiB"}),
                          edge(Address, "any.row_offset", far),
                          edge(Address, "any.head_offset", far),
                          edge(Address, "any.batch_offset", far),
                          edge(Address, "any.short_rows"),
                          edge(Address, "any.column_stride", {">1"}),
                          edge(Address, "any.row_alignment", {"<4"}),
                          edge(Address, "exact_alignment"),
                          edge(Unusual, "scale", {"<=0"}),
                          edge(Unusual, "queries", {"0"}),
                          edge(Unusual, "empty_rows"),
                          edge(Unusual, "keys", {"0"}),
                          edge(Unusual, "fewer_queries"),
                          edge(Unusual, "tiny_values"),
                          edge(Unusual, "descale_k.elements", {">1"}),
                          edge(Ordinary, "packed_alike", {"no"}),
                          edge(Ordinary, "unit_descales", {"no"}),
                          edge(Unusual, "group", beyond_powers_of_two(3, 6)),
                          edge(Unusual, "flag", {"causal_mask"}),
                          edge(Unusual, "flag", {"causal_mask_bottom_right"})};
  // The structural features stand first in their list, and are the least suspect.
  for (auto feature = all_features().rbegin(); feature != all_features().rend(); ++feature) {
    if (*feature != Feature::Backward && *feature != Feature::Gqa)
      edges.push_back(edge(Unusual, std::string(name_of(*feature))));
  }
  const std::vector<Edge> last{edge(Unusual, "shaped_scores"),
                               edge(Unusual, "scale", {"unset"}),
                               edge(Unusual, "score_size", {">64", ">1000000"}),
                               edge(Ordinary, "Dqk%64", {">0"}),
                               edge(Ordinary, fmt::format("keys%{}", key_tile), {">0"}),
                               edge(Ordinary, "Sq", {"1"}),
                               edge(Unusual, "gqa"),
                               edge(Ordinary, "B", {">1"}),
                               edge(Ordinary, "Hq", {">1"}),
                               edge(Ordinary, "Sq", beyond_powers_of_two(2, 14)),
                               edge(Ordinary, "Skv", beyond_powers_of_two(3, 14))};
  edges.insert(edges.end(), last.begin(), last.end());
  return edges;
}

const std::vector<Edge>& edges_for(int64_t key_tile) {
  static std::mutex mutex;
  static std::map<int64_t, std::vector<Edge>> made;
  const std::lock_guard lock(mutex);
  const auto [entry, is_new] = made.try_emplace(key_tile);
  if (is_new) entry->second = all_edges(std::max<int64_t>(key_tile, 2));
  return entry->second;
}

}  // namespace

std::vector<Edge> edges_of(const Problem& problem, int64_t key_tile) {
  std::vector<Edge> edges;
  for (const Edge& each : edges_for(key_tile)) {
    const auto holds = [&](const Term& step) { return step.matches(problem, ""); };
    const auto end = std::ranges::find_if_not(each.steps, holds);
    if (end != each.steps.begin()) edges.push_back({each.kind, {each.steps.begin(), end}});
  }
  return edges;
}

bool gains_edge(const Problem& changed, const Problem& original) {
  return std::ranges::any_of(edges_of(changed, 0), [&](const Edge& edge) {
    return edge.kind != Ordinary && edge.steps.front().matches(original, "") == 0;
  });
}

Condition terms_of(const std::vector<Edge>& edges) {
  Condition terms;
  for (const Edge& edge : edges) terms.insert(terms.end(), edge.steps.begin(), edge.steps.end());
  return terms;
}

}  // namespace attest
