#include "attest/fuzz/generator/space.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "attest/reference/problem.hpp"

namespace attest {
namespace {

constexpr std::string_view kFormat = "attest-fuzz-space";
constexpr int kVersion = 1;

template <class T>
bool allows(const std::vector<T>& listed, const T& value) {
  return listed.empty() || std::find(listed.begin(), listed.end(), value) != listed.end();
}

std::pair<int64_t, int64_t> read_head_size(const JsonField& field) {
  constexpr int64_t kLargest = 1024;
  if (!field.is_array()) return {field.integer(1, kLargest), field.integer(1, kLargest)};
  const std::vector<JsonField> sizes = field.items();
  if (sizes.size() != 2) field.fail("expected one size or [Dqk, Dv]");
  return {sizes[0].integer(1, kLargest), sizes[1].integer(1, kLargest)};
}

}  // namespace

bool Space::contains(const Problem& problem) const {
  const Features features = features_of(problem);
  return allows(types, problem.layout(Port::Q).type) && allows(head_sizes, {problem.qk_dim, problem.v_dim}) &&
         require.without(features).empty() && (forbid & features).empty() && problem.batches <= max_batches &&
         problem.q_heads <= max_heads && std::max(problem.max_queries, problem.max_keys) <= max_length;
}

Features read_features(const JsonField& names) {
  Features features;
  for (const JsonField& name : names.items()) {
    const auto feature = feature_named(name.string());
    if (!feature) {
      name.fail(fmt::format("\"{}\" is not one of {}", name.string(), fmt::join(feature_names(Features::all()), ", ")));
    }
    features.set(*feature);
  }
  return features;
}

std::vector<std::string> feature_names(Features features) {
  std::vector<std::string> names;
  for (const Feature feature : all_features()) {
    if (features.has(feature)) names.emplace_back(name_of(feature));
  }
  return names;
}

Space read_space(const JsonField& document) {
  document.format_version(kFormat, kVersion);
  document.allow_only({"format", "version", "types", "head_sizes", "require", "forbid", "max_batches", "max_heads",
                       "max_length", "huge_offsets"});
  Space space;
  if (const auto types = document.find("types")) {
    for (const JsonField& name : types->items()) {
      const auto type = data_type_named(name.string());
      if (!type || !is_float(*type)) name.fail(fmt::format("\"{}\" is not a floating data type", name.string()));
      space.types.push_back(*type);
    }
  }
  if (const auto sizes = document.find("head_sizes")) {
    for (const JsonField& size : sizes->items()) space.head_sizes.push_back(read_head_size(size));
  }
  if (const auto names = document.find("require")) space.require = read_features(*names);
  if (const auto names = document.find("forbid")) space.forbid = read_features(*names);
  for (const std::string& name : feature_names(space.require & space.forbid)) {
    document.at("forbid").fail(fmt::format("\"{}\" is also required", name));
  }
  if (const auto limit = document.find("max_batches")) space.max_batches = limit->integer(1, 1 << 16);
  if (const auto limit = document.find("max_heads")) space.max_heads = limit->integer(1, 1 << 16);
  if (const auto limit = document.find("max_length")) space.max_length = limit->integer(1, 1 << 24);
  if (const auto flag = document.find("huge_offsets")) space.huge_offsets = flag->boolean();
  return space;
}

Json space_to_json(const Space& space) {
  Json json = {{"format", kFormat}, {"version", kVersion}, {"types", Json::array()}};
  for (const DataType type : space.types) json["types"].push_back(name_of(type));
  json["head_sizes"] = space.head_sizes;
  json["require"] = feature_names(space.require);
  json["forbid"] = feature_names(space.forbid);
  json["max_batches"] = space.max_batches;
  json["max_heads"] = space.max_heads;
  json["max_length"] = space.max_length;
  json["huge_offsets"] = space.huge_offsets;
  return json;
}

}  // namespace attest
