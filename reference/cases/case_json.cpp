#include "attest/reference/cases/case_json.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>

#include "attest/reference/graph_json.hpp"
#include "attest/reference/support/files.hpp"
#include "attest/reference/support/names.hpp"
#include "attest/reference/support/near_miss.hpp"

namespace attest {
namespace {

constexpr std::string_view kFormat = "attest-case";
constexpr int kVersion = 2;

constexpr auto kKinds =
    std::to_array<std::string_view>({"free", "bell", "fixed", "values", "alternating", "sprinkled", "indicator"});

void read_number(const JsonField& object, std::string_view key, double& value) {
  if (const auto field = object.find(key)) value = field->number();
}

LeadColumn read_lead(const JsonField& field) {
  field.allow_only({"base", "slope", "spike", "spike_row"});
  LeadColumn lead;
  read_number(field, "base", lead.base);
  read_number(field, "slope", lead.slope);
  read_number(field, "spike", lead.spike);
  if (const auto row = field.find("spike_row")) lead.spike_row = row->integer();
  return lead;
}

// A reader of version 1 would pass over these keys of a tensor without a word.
bool needs_version_2(const Graph& graph) {
  return std::ranges::any_of(
      graph.tensors, [](const Tensor& each) { return each.alias || each.spare_rows != 0 || each.has_free_pad_rows; });
}

Placement read_placement(const JsonField& field, const Graph& graph) {
  field.allow_only({"exact_alignment", "straddle", "start_offsets"});
  Placement placement;
  if (const auto flag = field.find("exact_alignment")) placement.exact_alignment = flag->boolean();
  if (const auto flag = field.find("straddle")) placement.straddle = flag->boolean();
  if (const auto offsets = field.find("start_offsets")) {
    for (const auto& [key, offset] : offsets->members()) {
      placement.start_offsets[read_uid_key(key, offset, graph)] = offset.integer(0, Placement::kLineBytes - 1);
    }
  }
  return placement;
}

// Unused ports and unset attributes would be half of a case file.
void drop_nulls(Json& node) {
  for (Json& section : node) {
    if (!section.is_object()) continue;
    for (auto item = section.begin(); item != section.end();) item = item->is_null() ? section.erase(item) : ++item;
  }
}

}  // namespace

Uid read_uid_key(const std::string& key, const JsonField& field, const Graph& graph) {
  Uid uid = 0;
  const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), uid);
  if (error != std::errc() || end != key.data() + key.size() || graph.find(uid) == nullptr) {
    field.fail("the key is not the uid of a tensor in the graph");
  }
  return uid;
}

Recipe read_recipe(const JsonField& field) {
  field.allow_only({"kind", "lo", "hi", "value", "density", "values", "repeat", "first_row", "batch", "lead", "seed"});
  Recipe recipe;
  if (const auto kind = field.find("kind")) {
    const auto named = enum_named<Recipe::Kind>(kKinds, lower_case(kind->string()));
    if (!named) kind->fail(fmt::format("\"{}\" is not one of {}", kind->string(), fmt::join(kKinds, ", ")));
    recipe.kind = *named;
  }
  read_number(field, "lo", recipe.lo);
  read_number(field, "hi", recipe.hi);
  if (!(recipe.lo <= recipe.hi)) field.fail(fmt::format("lo ({}) is above hi ({})", recipe.lo, recipe.hi));
  if (recipe.kind == Recipe::Kind::Fixed) read_number(field, "value", recipe.value);
  if (recipe.kind == Recipe::Kind::Sprinkled) {
    recipe.value = field.at("value").number();
    recipe.density = field.at("density").number();
  }
  if (recipe.kind == Recipe::Kind::Values) {
    for (const JsonField& item : field.at("values").items()) recipe.values.push_back(item.number());
    if (recipe.values.empty()) field.at("values").fail("the list is empty");
  }
  if (const auto row = field.find("first_row")) recipe.first_row = row->integer();
  if (const auto batch = field.find("batch")) recipe.batch = batch->integer();
  if (const auto lead = field.find("lead")) recipe.lead = read_lead(*lead);
  if (const auto seed = field.find("seed")) recipe.seed = seed->unsigned_integer();
  return recipe;
}

Json recipe_to_json(const Recipe& recipe) {
  using enum Recipe::Kind;
  Json json = {{"kind", kKinds.at(static_cast<size_t>(recipe.kind))}};
  if (recipe.kind != Fixed && recipe.kind != Values && recipe.kind != Indicator) {
    json["lo"] = json_number(recipe.lo);
    json["hi"] = json_number(recipe.hi);
  }
  if (recipe.kind == Fixed || recipe.kind == Sprinkled) json["value"] = json_number(recipe.value);
  if (recipe.kind == Sprinkled) json["density"] = recipe.density;
  for (const double value : recipe.values) json["values"].push_back(json_number(value));
  if (recipe.kind == Indicator) json["first_row"] = recipe.first_row;
  if (recipe.batch) json["batch"] = *recipe.batch;
  if (const auto& lead = recipe.lead) {
    json["lead"] = {{"base", json_number(lead->base)},
                    {"slope", json_number(lead->slope)},
                    {"spike", json_number(lead->spike)},
                    {"spike_row", lead->spike_row}};
  }
  if (recipe.seed) json["seed"] = *recipe.seed;
  return json;
}

bool is_case_document(const JsonField& document) {
  const auto format = document.is_object() ? document.find("format") : std::nullopt;
  return format && format->is_string() && format->string() == kFormat;
}

Case read_case(const JsonField& document) {
  document.format_version(kFormat, kVersion);
  document.allow_only({"format", "version", "seed", "options", "placement", "integers", "inputs", "graph"});
  Case spec;
  spec.graph = read_graph(document.at("graph"));
  spec.seed = document.at("seed").unsigned_integer();
  if (const auto options = document.find("options")) {
    for (const auto& [name, value] : options->members()) spec.options[name] = value.string();
  }
  if (const auto placement = document.find("placement")) spec.placement = read_placement(*placement, spec.graph);
  if (const auto integers = document.find("integers")) {
    for (const auto& [key, field] : integers->members())
      spec.integers[read_uid_key(key, field, spec.graph)] = field.integers();
  }
  if (const auto inputs = document.find("inputs")) {
    for (const auto& [key, field] : inputs->members())
      spec.recipes[read_uid_key(key, field, spec.graph)] = read_recipe(field);
  }
  return spec;
}

Json case_to_json(const Case& spec) {
  Json json = {{"format", kFormat}, {"version", needs_version_2(spec.graph) ? 2 : 1}, {"seed", spec.seed}};
  for (const auto& [name, value] : spec.options) json["options"][name] = value;
  if (spec.placement.exact_alignment) json["placement"]["exact_alignment"] = true;
  if (spec.placement.straddle) json["placement"]["straddle"] = true;
  for (const auto& [uid, offset] : spec.placement.start_offsets) {
    json["placement"]["start_offsets"][std::to_string(uid)] = offset;
  }
  for (const auto& [uid, values] : spec.integers) json["integers"][std::to_string(uid)] = values;
  for (const auto& [uid, recipe] : spec.recipes) json["inputs"][std::to_string(uid)] = recipe_to_json(recipe);
  json["graph"] = graph_to_json(spec.graph);
  drop_nulls(json["graph"]["nodes"][0]);
  return json;
}

void save_case(const std::filesystem::path& path, const Case& spec) {
  write_file(path, pretty_json(case_to_json(spec)));
}

}  // namespace attest
