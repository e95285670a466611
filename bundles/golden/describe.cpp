#include "attest/bundles/golden/describe.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "attest/bundles/golden/differences.hpp"
#include "attest/bundles/sources/buffer_plan.hpp"
#include "attest/reference/cases/case_json.hpp"
#include "attest/reference/feature.hpp"

namespace attest {
namespace {

using Lines = std::vector<std::string>;

std::string shortened(std::string text) {
  constexpr size_t kMaxLength = 100;
  return text.size() <= kMaxLength ? std::move(text) : text.substr(0, kMaxLength) + "...";
}

std::string feature_names(const Problem& problem) {
  const Features features = features_of(problem);
  std::vector<std::string_view> names;
  for (const Feature feature : all_features()) {
    if (features.has(feature)) names.push_back(name_of(feature));
  }
  return names.empty() ? "none" : fmt::format("{}", fmt::join(names, ", "));
}

std::string describe_values(const ExpectedTensor& tensor) {
  double largest = 0;
  for (const double value : tensor.values)
    largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  return fmt::format("{} values up to {:.4g}", tensor.values.size(), largest);
}

// A case as one map from readable names to values, with tensors under their ports' names.
std::map<std::string, std::string> settings_of(const Problem& problem) {
  std::map<std::string, std::string> settings;
  const auto add_members = [&](const std::string& prefix, const Json& object) {
    for (const auto& [key, value] : object.items()) settings[prefix + key] = compact_json(value);
  };
  const Json document = case_to_json(problem.spec);
  const Json& node = document["graph"]["nodes"][0];
  add_members("", node[problem.is_backward() ? "parameters" : "attributes"]);
  settings["name"] = compact_json(document["graph"]["name"]);
  settings["node"] = compact_json(node["type"]);
  for (const char* key : {"seed", "options", "placement"}) {
    if (document.contains(key)) settings[key] = compact_json(document[key]);
  }
  for (const char* section : {"inputs", "outputs"}) add_members("", node[section]);
  const std::map<Uid, BufferPlan> plans = plan_buffers(problem);
  for (const Json& tensor : document["graph"]["tensors"]) {
    const auto uid = tensor["uid"].get<Uid>();
    const std::string key = std::to_string(uid);
    const std::string name = plans.contains(uid) ? plans.at(uid).name : "tensor " + key;
    add_members(name + ".", tensor);
    for (const auto& [section, part] : {std::pair{"integers", ".values"}, {"inputs", ".recipe"}}) {
      if (document.contains(section) && document[section].contains(key))
        settings[name + part] = compact_json(document[section][key]);
    }
  }
  return settings;
}

Lines setting_changes(const Problem& before, const Problem& after) {
  std::map<std::string, std::pair<std::string, std::string>> both;
  for (auto& [name, value] : settings_of(before)) both[name].first = std::move(value);
  for (auto& [name, value] : settings_of(after)) both[name].second = std::move(value);
  const auto shown = [](const std::string& value) { return value.empty() ? "unset" : shortened(value); };
  Lines lines;
  for (const auto& [name, values] : both) {
    if (values.first != values.second)
      lines.push_back(fmt::format("{}: {} -> {}", name, shown(values.first), shown(values.second)));
  }
  return lines;
}

}  // namespace

Lines summarise(const Bundle& bundle) {
  const Problem& problem = bundle.problem;
  const Provenance& provenance = bundle.provenance;
  Lines lines{
      fmt::format("made      {} by {} from {}", provenance.created, provenance.tool, provenance.source),
      fmt::format("contract  version {}, error terms version {}", bundle.contract_version, bundle.terms_version),
      fmt::format("graph     {}, scale {:.7g}, {}", problem.is_backward() ? "backward" : "forward", problem.scale,
                  describe(problem.band)),
      fmt::format("features  {}", feature_names(problem)),
      shortened(fmt::format("queries   {}", fmt::join(problem.queries, " "))),
      shortened(fmt::format("keys      {}", fmt::join(problem.keys, " "))),
      provenance.from_recipes ? fmt::format("inputs    from recipes, seed {}", problem.spec.seed)
                              : "inputs    from files",
  };
  for (const Port port : all_ports()) {
    if (!problem.has(port)) continue;
    const Tensor& tensor = problem.tensor(port);
    const auto output = bundle.expected.outputs.find(port);
    lines.push_back(fmt::format("  {:<13} {:<9} [{}] strides [{}], {}", name_of(port), name_of(tensor.type),
                                fmt::join(tensor.dims, ","), fmt::join(tensor.strides, ","),
                                output != bundle.expected.outputs.end()
                                    ? describe_values(output->second)
                                    : fmt::format("{} bytes", problem.layout(port).bytes())));
  }
  return lines;
}

Lines describe_changes(const Bundle& before, const Bundle& after) {
  Lines lines = setting_changes(before.problem, after.problem);
  if (before.contract_version != after.contract_version) {
    lines.push_back(fmt::format("contract version: {} -> {}", before.contract_version, after.contract_version));
  }
  for (std::string& line :
       input_differences(before.problem, before.data, "before", after.problem, after.data, "after")) {
    lines.push_back(std::move(line));
  }
  const bool has_cause = !lines.empty();
  const ValueDifferences differences = value_differences(after.problem, after.expected, before.expected);
  for (const ValueDifference& difference : differences.outputs) lines.push_back(difference.describe("before", "after"));
  if (!differences.outputs.empty() && !has_cause) {
    lines.emplace_back("the graph and the inputs are the same, so the oracle's meaning has changed");
  }
  if (differences.outputs.empty() && !differences.identical)
    lines.emplace_back("the values differ only by the rounding of fp64");
  return lines;
}

}  // namespace attest
