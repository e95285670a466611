#include "attest/fuzz/triage/facets.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "attest/fuzz/triage/tensor_facets.hpp"
#include "attest/reference/cases/blueprint_of.hpp"
#include "attest/reference/diagonals.hpp"
#include "attest/reference/feature.hpp"

namespace attest {
namespace {

using Style = Facet::Style;
using P = const Problem&;
using Measure = std::function<double(P)>;

auto single(Measure of) {
  return [of = std::move(of)](P problem) { return std::vector{of(problem)}; };
}

Facet number(const char* key, const char* label, Measure of) {
  return {key, label, Style::Number, {"none"}, single(std::move(of))};
}

Facet word(const char* key, std::vector<std::string> words, Measure of) {
  return {key, "", Style::Word, std::move(words), single(std::move(of))};
}

Facet flag(std::string_view key, std::string_view label, Measure of) {
  return {std::string(key), std::string(label), Style::Flag, {"no", "yes"}, single(std::move(of))};
}

Facet flag(std::string_view key, Measure of) { return flag(key, key, std::move(of)); }

double or_absent(const std::optional<int64_t>& value) { return value ? static_cast<double>(*value) : kAbsent; }

double layout_of(P problem) {
  const Tensor& q = problem.tensor(Port::Q);
  if (!q.ragged_offset && q.strides[2] > q.strides[0]) return 2;
  return q.strides[2] > q.strides[1] ? 1 : 0;
}

double storage_of(P problem) {
  const Layout& q = problem.layout(Port::Q);
  const Layout& k = problem.layout(Port::K);
  if (problem.has(Port::PageTableK) || problem.has(Port::PageTableV)) return q.storage == Storage::Ragged ? 4 : 3;
  if (q.storage == Storage::Ragged || k.storage == Storage::Ragged) return 2;
  return q.lengths.empty() && k.lengths.empty() ? 0 : 1;
}

double size_of_largest(P problem) {
  const uint64_t bytes = std::max(problem.layout(Port::Q).bytes(), problem.layout(Port::K).bytes());
  return static_cast<double>(std::min<uint64_t>(bytes >> 31, 2));
}

Band active_band(P problem) { return without_idle_bounds(problem.band, problem.max_queries, problem.max_keys); }

// A scale in a tensor leaves the attribute unset, and still has a value.
std::vector<double> scales_of(P problem) {
  if (problem.attributes().scale) return {problem.scale};
  return problem.has(Port::Scale) ? std::vector{kAbsent, problem.scale} : std::vector{kAbsent};
}

bool has_empty_rows(P problem) {
  for (int64_t batch = 0; batch < problem.batches; ++batch) {
    const int64_t last = problem.queries[batch] - 1;
    if (last >= 0 && (problem.visible_keys(batch, 0).empty() || problem.visible_keys(batch, last).empty())) return true;
  }
  return false;
}

bool is_packed_alike(P problem) {
  for (const AxisOrder order : {AxisOrder::BHSD, AxisOrder::BSHD, AxisOrder::SBHD}) {
    const auto is_packed = [&](Port port) {
      if (!problem.has(port) || problem.tensor(port).alias) return true;
      if (problem.layout(port).storage != Storage::Dense) return arrangement_of(problem, port).padding == Index4{};
      return problem.tensor(port).strides == strides_for(problem.layout(port).shape, {order});
    };
    using enum Port;
    if (std::ranges::all_of(std::array{Q, K, V, O, DO, DQ, DK, DV}, is_packed)) return true;
  }
  return false;
}

bool has_unit_descales(P problem) {
  return std::ranges::all_of(std::array{Port::DescaleQ, Port::DescaleK},
                             [&](Port port) { return !problem.has(port) || problem.recipe(port) == Recipe::fixed(1); });
}

double spread_of(const Recipe& recipe) {
  if (recipe.kind == Recipe::Kind::Values)
    return std::max(-std::ranges::min(recipe.values), std::ranges::max(recipe.values));
  const bool has_range = recipe.kind != Recipe::Kind::Fixed;
  return std::max(has_range ? std::max(-recipe.lo, recipe.hi) : 0, std::abs(recipe.value));
}

double lead_of(const Recipe& recipe, int64_t rows) {
  const LeadColumn column = recipe.lead.value_or(LeadColumn());
  return std::abs(column.base) + std::abs(column.slope) * static_cast<double>(rows) + std::abs(column.spike);
}

// About how large the scores get, going by the recipes.
double score_size(P problem) {
  const auto spread = [&](Port port) { return spread_of(problem.recipe(port)); };
  const auto lead = [&](Port port, int64_t rows) { return lead_of(problem.recipe(port), rows); };
  // The usual descales lie near 1, and only others make up for the range of a type.
  const auto descale = [&](Port port) {
    const double size = problem.has(port) ? spread(port) : 1;
    return size == 2 ? 1 : size;
  };
  return std::abs(problem.scale) * descale(Port::DescaleQ) * descale(Port::DescaleK) *
         (spread(Port::Q) * spread(Port::K) * std::sqrt(static_cast<double>(problem.qk_dim)) +
          lead(Port::Q, problem.max_queries) * lead(Port::K, problem.max_keys));
}

// A view shows its owner's values.
double size_of_values(P problem) {
  const bool is_latent = problem.tensor(Port::V).alias && !problem.spec.recipes.contains(problem.tensor(Port::V).uid);
  const Recipe recipe = problem.recipe(is_latent ? Port::K : Port::V);
  return spread_of(recipe) * (recipe.kind == Recipe::Kind::Bell ? 4 : 1) + lead_of(recipe, problem.max_keys);
}

bool has_tiny_values(P problem) {
  const double top = problem.recipe(Port::V).hi;
  const DataType type = problem.layout(Port::V).type;
  return top > 0 && is_float(type) && (is_fp8(type) || !is_quantised(type)) &&
         top < 16 * format_of(type).smallest_normal();
}

bool has_masking_bias(P problem) {
  if (!problem.has(Port::Bias)) return false;
  const Recipe recipe = problem.recipe(Port::Bias);
  return recipe.value == -HUGE_VAL || std::ranges::count(recipe.values, -HUGE_VAL) > 0;
}

bool describes_requests(Feature feature) {
  return feature >= Feature::Stats || feature == Feature::PackedTable || feature == Feature::UnequalKvHeads;
}

void add_features(std::vector<Facet>& facets, bool of_requests) {
  for (const Feature feature : all_features()) {
    if (describes_requests(feature) != of_requests) continue;
    facets.push_back(flag(name_of(feature), [feature](P p) { return features_of(p).has(feature); }));
  }
}

std::vector<Facet> make_request_facets() {
  std::vector<Facet> facets{
      word("direction", {"forward", "backward"}, [](P p) { return p.is_backward(); }),
      word("type", data_type_names(), [](P p) { return static_cast<int>(p.layout(Port::Q).type); }),
      word("storage", {"dense", "padded", "ragged", "paged", "ragged-paged"}, storage_of),
      word("layout", {"bhsd", "bshd", "sbhd"}, layout_of),
      number("Sq", "Sq=", [](P p) { return p.max_queries; }),
      word("lengths", {"Sq<Skv", "Sq=Skv", "Sq>Skv"},
           [](P p) { return (p.max_queries >= p.max_keys) + (p.max_queries > p.max_keys); }),
      word("alignment", {"top-left", "bottom-right"}, [](P p) { return static_cast<int>(p.band.diagonal); }),
      number("left_bound", "left bound ", [](P p) { return or_absent(p.band.left); }),
      number("right_bound", "right bound ", [](P p) { return or_absent(p.band.right); }),
      flag("left_bound_hides", "keys hidden on the left", [](P p) { return active_band(p).left.has_value(); }),
      flag("right_bound_hides", "keys hidden on the right", [](P p) { return active_band(p).right.has_value(); }),
      word("flag", {"no deprecated flag", "causal_mask", "causal_mask_bottom_right"},
           [](P p) { return p.attributes().causal_mask + 2 * p.attributes().causal_mask_bottom_right; }),
      word("size", {"under 2 GiB", "2 to 4 GiB", "4 GiB or more"}, size_of_largest),
      number("Skv", "Skv=", [](P p) { return p.max_keys; }),
      number("B", "B=", [](P p) { return p.batches; }),
      number("Dqk", "Dqk=", [](P p) { return p.qk_dim; }),
      number("Dv", "Dv=", [](P p) { return p.v_dim; }),
      number("group", "Hq/Hk=", [](P p) { return p.q_heads / p.k_heads; }),
      number("Hq", "Hq=", [](P p) { return p.q_heads; }),
      number("page_size", "page size ",
             [](P p) { return p.has(Port::PageTableK) ? p.layout(Port::K).page_size : kAbsent; }),
      word("cache", data_type_names(), [](P p) { return static_cast<int>(p.layout(Port::K).type); }),
      flag("left_bound_written", "left_bound attribute", [](P p) { return p.attributes().left_bound.has_value(); }),
      flag("right_bound_written", "right_bound attribute", [](P p) { return p.attributes().right_bound.has_value(); }),
      {"scale", "scale ", Style::Number, {"unset"}, scales_of},
  };
  add_features(facets, true);
  return facets;
}

std::vector<Facet> make_other_facets() {
  const auto each = [](std::vector<int64_t> Problem::* lengths) {
    return [lengths](P p) { return std::vector<double>((p.*lengths).begin(), (p.*lengths).end()); };
  };
  std::vector<Facet> facets{
      {"queries", "", Style::Number, {"none"}, each(&Problem::queries)},
      {"keys", "", Style::Number, {"none"}, each(&Problem::keys)},
      number("Hk", "", [](P p) { return p.k_heads; }),
      number("score_size", "", score_size),
      number("value_size", "", size_of_values),
      flag("empty_rows", has_empty_rows),
      flag("fewer_queries", [](P p) { return std::ranges::min(p.queries) < p.max_queries; }),
      flag("given_lengths", [](P p) { return p.graph().lengths_in_use(Port::SeqLenQ).has_value(); }),
      flag("equal_page_sizes", [](P p) { return p.layout(Port::K).page_size == p.layout(Port::V).page_size; }),
      flag("packed_alike", is_packed_alike),
      flag("straddle", [](P p) { return p.spec.placement.straddle; }),
      flag("exact_alignment", [](P p) { return p.spec.placement.exact_alignment; }),
      flag("unit_descales", has_unit_descales),
      flag("shaped_scores", [](P p) { return p.recipe(Port::K).lead.has_value(); }),
      flag("tiny_values", has_tiny_values),
      flag("masking_bias", has_masking_bias),
  };
  add_features(facets, false);
  return facets;
}

const std::vector<Facet>& other_facets() {
  static const std::vector<Facet> kFacets = make_other_facets();
  return kFacets;
}

}  // namespace

std::string Facet::text(double value) const {
  if (style != Style::Number) return words.at(static_cast<size_t>(value));
  if (value == kAbsent) return words.front();
  return value == std::trunc(value) ? fmt::format("{:.0f}", value + 0.0) : fmt::format("{}", static_cast<float>(value));
}

std::span<const Facet> request_facets() {
  static const std::vector<Facet> kFacets = make_request_facets();
  return kFacets;
}

const Facet* find_facet(const std::string& key) {
  for (const std::span<const Facet> facets : {request_facets(), std::span(other_facets())}) {
    if (const auto found = std::ranges::find(facets, key, &Facet::key); found != facets.end()) return &*found;
  }
  static std::mutex mutex;
  static std::map<std::string, std::optional<Facet>> of_tensors;
  const std::lock_guard lock(mutex);
  const auto [entry, is_new] = of_tensors.try_emplace(key);
  if (is_new) entry->second = tensor_facet(key);
  return entry->second ? &*entry->second : nullptr;
}

std::vector<std::string> facet_keys() {
  std::vector<std::string> keys;
  for (const std::span<const Facet> facets : {request_facets(), std::span(other_facets())}) {
    for (const Facet& facet : facets) keys.push_back(facet.key);
  }
  return keys;
}

}  // namespace attest
