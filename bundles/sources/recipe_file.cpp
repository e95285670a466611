#include "attest/bundles/sources/recipe_file.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "attest/reference/cases/blueprint.hpp"
#include "attest/reference/cases/case_json.hpp"
#include "attest/reference/cases/encoding_json.hpp"
#include "attest/reference/graph_json.hpp"
#include "attest/reference/problem.hpp"
#include "attest/reference/support/names.hpp"

namespace attest {
namespace {

constexpr std::string_view kFormat = "attest-recipes";
constexpr int kVersion = 1;
constexpr int64_t kMaxCount = int64_t{1} << 30;
constexpr int64_t kMaxBatches = int64_t{1} << 16;
constexpr double kMaxPages = 0x1p22;
constexpr int kRuleCount = 39;

constexpr auto kOrders = std::to_array<std::string_view>({"BHSD", "BSHD", "SBHD", "HBSD", "BHDS"});

template <class T>
T named(const JsonField& field, const std::optional<T>& value, std::string_view what) {
  if (!value) field.fail(fmt::format("\"{}\" is not {}", field.string(), what));
  return *value;
}

DataType read_type(const JsonField& field) { return named(field, data_type_named(field.string()), "a data type"); }

Port port_named(const std::string& name, const JsonField& field) {
  if (const auto port = attest::port_named(name)) return *port;
  field.fail("the key is not the name of a port");
}

void read_flag(const JsonField& object, std::string_view key, bool& value) {
  if (const auto field = object.find(key)) value = field->boolean();
}

void read_count(const JsonField& object, std::string_view key, int64_t lo, int64_t& value) {
  if (const auto field = object.find(key)) value = field->integer(lo, kMaxCount);
}

template <size_t N>
std::array<int64_t, N> read_counts(const JsonField& field, int64_t lo, int64_t hi = kMaxCount) {
  const std::vector<JsonField> items = field.items();
  if (items.size() != N) field.fail(fmt::format("expected {} numbers, found {}", N, items.size()));
  std::array<int64_t, N> counts{};
  for (size_t index = 0; index < N; ++index) counts[index] = items[index].integer(lo, hi);
  return counts;
}

// The axes of [B,H,Sq,Skv] that have extent 1, by position.
template <size_t N>
void read_broadcast(const JsonField& object, std::string_view key, std::array<bool, N>& axes) {
  const auto field = object.find(key);
  if (!field) return;
  axes = {};
  for (const JsonField& axis : field->items()) axes[axis.integer(0, N - 1)] = true;
}

Arrangement read_arrangement(const JsonField& field) {
  field.allow_only({"order", "padding", "alignment"});
  const JsonField order = field.at("order");
  Arrangement arrangement{
      named(order, enum_named<AxisOrder>(kOrders, order.string()), fmt::format("one of {}", fmt::join(kOrders, ", ")))};
  if (const auto padding = field.find("padding")) arrangement.padding = read_counts<4>(*padding, 0, int64_t{1} << 36);
  read_count(field, "alignment", 1, arrangement.alignment);
  return arrangement;
}

Packing read_packing(const JsonField& field) {
  field.allow_only({"with_lengths", "row_offsets", "wide_offsets", "first_row", "gap", "shuffled"});
  Packing packing;
  read_flag(field, "with_lengths", packing.with_lengths);
  read_flag(field, "row_offsets", packing.row_offsets);
  read_flag(field, "wide_offsets", packing.wide_offsets);
  read_count(field, "first_row", 0, packing.first_row);
  read_count(field, "gap", 0, packing.gap);
  read_flag(field, "shuffled", packing.shuffled);
  return packing;
}

std::optional<Paging> read_paging(const JsonField& field) {
  if (field.is_string() && field.string() == "none") return std::nullopt;
  field.allow_only({"page_size", "first_page", "spare_pages", "shuffled"});
  Paging paging;
  read_count(field, "page_size", 1, paging.page_size);
  read_count(field, "first_page", 0, paging.first_page);
  read_count(field, "spare_pages", 0, paging.spare_pages);
  read_flag(field, "shuffled", paging.shuffled);
  return paging;
}

void read_sizes(const JsonField& field, Blueprint& plan) {
  if (const auto batches = field.find("batches")) plan.batches = batches->integer(1, kMaxBatches);
  if (const auto heads = field.find("heads")) {
    const auto counts = read_counts<3>(*heads, 1);
    std::tie(plan.q_heads, plan.k_heads, plan.v_heads) = std::tuple_cat(counts);
  }
  if (const auto sizes = field.find("head_sizes"))
    std::tie(plan.qk_dim, plan.v_dim) = std::tuple_cat(read_counts<2>(*sizes, 1));
  read_count(field, "max_queries", 1, plan.max_queries);
  read_count(field, "max_keys", 1, plan.max_keys);
  if (const auto queries = field.find("queries")) plan.queries = queries->integers();
  if (const auto keys = field.find("keys")) plan.keys = keys->integers();
}

void read_storage(const JsonField& field, Blueprint& plan) {
  if (const auto layouts = field.find("layouts")) {
    for (const auto& [name, layout] : layouts->members())
      plan.arrangements[port_named(name, layout)] = read_arrangement(layout);
  }
  if (const auto packing = field.find("q_packing")) plan.q_packing = read_packing(*packing);
  if (const auto packing = field.find("kv_packing")) plan.kv_packing = read_packing(*packing);
  if (const auto paging = field.find("k_paging")) plan.k_paging = read_paging(*paging);
  if (const auto paging = field.find("v_paging")) plan.v_paging = read_paging(*paging);
  read_flag(field, "shared_table", plan.shared_table);
}

void apply(const JsonField& field, Blueprint& plan) {
  field.allow_only({"name",
                    "rules",
                    "seed",
                    "features",
                    "attributes",
                    "type",
                    "output_type",
                    "batches",
                    "heads",
                    "head_sizes",
                    "max_queries",
                    "max_keys",
                    "queries",
                    "keys",
                    "layouts",
                    "q_packing",
                    "kv_packing",
                    "k_paging",
                    "v_paging",
                    "shared_table",
                    "bias_type",
                    "bias_broadcast",
                    "dropout_broadcast",
                    "sink_type",
                    "baked_scale",
                    "per_head_descale",
                    "encodings",
                    "sharing",
                    "inputs"});
  if (const auto rules = field.find("rules")) {
    for (const JsonField& rule : rules->items()) rule.integer(1, kRuleCount);
  }
  if (const auto seed = field.find("seed")) plan.seed = seed->unsigned_integer();
  if (const auto features = field.find("features")) {
    plan.features = {};
    for (const JsonField& name : features->items())
      plan.features.set(named(name, feature_named(name.string()), "a feature"));
  }
  if (const auto attributes = field.find("attributes")) plan.attributes = read_attributes(*attributes);
  if (const auto type = field.find("type")) plan.type = read_type(*type);
  if (const auto type = field.find("output_type")) plan.output_type = read_type(*type);
  if (const auto type = field.find("bias_type")) plan.bias_type = read_type(*type);
  if (const auto type = field.find("sink_type")) plan.sink_type = read_type(*type);
  read_sizes(field, plan);
  read_storage(field, plan);
  read_broadcast(field, "bias_broadcast", plan.bias_broadcast);
  read_broadcast(field, "dropout_broadcast", plan.dropout_broadcast);
  read_flag(field, "baked_scale", plan.baked_scale);
  read_flag(field, "per_head_descale", plan.per_head_descale);
  if (const auto encodings = field.find("encodings")) {
    plan.encodings = read_encodings(*encodings);
    plan.type = plan.type_of(Port::Q);
  }
  if (const auto sharing = field.find("sharing")) {
    constexpr auto kNames = std::to_array<std::string_view>({"latent", "fused"});
    plan.sharing = named(*sharing, enum_named<Sharing>(kNames, sharing->string()), "latent or fused");
  }
  if (const auto inputs = field.find("inputs")) {
    for (const auto& [name, recipe] : inputs->members()) plan.recipes[port_named(name, recipe)] = read_recipe(recipe);
  }
}

// build_case() multiplies sizes without checking them, and lists every page.
void check_sizes(const JsonField& entry, const Blueprint& plan) {
  for (const auto& [lengths, maximum] : {std::pair{&plan.queries, plan.max_queries}, {&plan.keys, plan.max_keys}}) {
    const auto [shortest, longest] = std::minmax_element(lengths->begin(), lengths->end());
    if (!lengths->empty() && (std::ssize(*lengths) != plan.batches || *shortest < 0 || *longest > maximum)) {
      entry.fail("queries and keys need one length a batch, from 0 to max_queries or max_keys");
    }
  }
  const double longest = std::max(plan.max_queries, plan.max_keys);
  double rows = 1;
  for (const Packing& packing : {plan.q_packing, plan.kv_packing}) {
    rows = std::max(rows, packing.first_row + plan.batches * (longest + packing.gap));
  }
  for (const auto& paging : {plan.k_paging, plan.v_paging}) {
    if (!paging || !plan.features.has(Feature::Paged)) continue;
    const double pages = plan.batches * (1.0 * plan.max_keys / paging->page_size + 1) + paging->spare_pages;
    if (pages > kMaxPages) entry.fail("it needs over 4 Mi pages");
    rows = std::max(rows, (pages + paging->first_page) * paging->page_size);
  }
  double padding = 1;
  for (const auto& [port, arrangement] : plan.arrangements) {
    for (const int64_t extra : arrangement.padding) padding = std::max(padding, 4.0 * extra);
  }
  const double heads = std::max({plan.q_heads, plan.k_heads, plan.v_heads});
  if (rows * heads * std::max({plan.qk_dim, plan.v_dim, plan.max_keys}) * padding > 0x1p61) {
    entry.fail("its sizes and paddings overflow 64 bits");
  }
}

// A blueprint ignores what its features do not call for, which would hide a slip in a recipe.
void check_nothing_ignored(const JsonField& entry, const Blueprint& plan, const Problem& problem) {
  const Features missing = plan.features.without(features_of(problem));
  for (const Feature feature : all_features()) {
    if (missing.has(feature))
      entry.fail(fmt::format("the feature {} does not follow from its other keys", name_of(feature)));
  }
  for (const char* key : {"inputs", "layouts"}) {
    const auto by_port = entry.find(key);
    if (!by_port) continue;
    for (const auto& [name, field] : by_port->members()) {
      if (!problem.has(port_named(name, field))) field.fail(fmt::format("its features give the graph no {}", name));
    }
  }
  if ((!plan.queries.empty() && plan.queries != problem.queries) || (!plan.keys.empty() && plan.keys != problem.keys)) {
    entry.fail("queries and keys need one of the features padded, ragged-q, ragged-kv and paged");
  }
}

}  // namespace

bool is_recipe_document(const JsonField& document) {
  const auto format = document.is_object() ? document.find("format") : std::nullopt;
  return format && format->is_string() && format->string() == kFormat;
}

std::vector<JsonField> recipe_entries(const JsonField& document) {
  document.format_version(kFormat, kVersion);
  document.allow_only({"format", "version", "defaults", "bundles"});
  return document.at("bundles").items();
}

Case case_from_recipe(const JsonField& document, const JsonField& entry) {
  Blueprint plan;
  if (const auto defaults = document.find("defaults")) apply(*defaults, plan);
  apply(entry, plan);
  check_sizes(entry, plan);
  Case spec = build_case(plan);
  spec.graph.name = entry.at("name").string();
  check_nothing_ignored(entry, plan, resolve(spec));
  return spec;
}

}  // namespace attest
