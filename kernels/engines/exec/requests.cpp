#include "attest/kernels/engines/exec/requests.hpp"

#include <nlohmann/json.hpp>

#include "attest/reference/cases/case_json.hpp"
#include "attest/reference/feature.hpp"
#include "attest/reference/graph_json.hpp"

namespace attest::exec {
namespace {

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json tensor_json(const Problem& problem, Port port) {
  constexpr auto kStorages = std::to_array<std::string_view>({"dense", "ragged", "paged"});
  const Layout& layout = problem.layout(port);
  const Tensor& tensor = problem.tensor(port);
  Json json = {{"uid", layout.uid},
               {"type", name_of(layout.type)},
               {"storage", kStorages.at(static_cast<size_t>(layout.storage))},
               {"dims", tensor.dims},
               {"strides", tensor.strides},
               {"alignment", tensor.alignment},
               {"bytes", layout.bytes()}};
  if (tensor.alias) json["start"] = layout.start;
  if (layout.storage == Storage::Ragged) json["origins"] = layout.origins;
  if (layout.storage == Storage::Paged) json["pages"] = layout.pages;
  return json;
}

// What the graph means, so that an adapter need not know the contract's defaults and older spellings.
Json problem_json(const Problem& problem) {
  Json features = Json::array();
  const Features used = features_of(problem);
  for (const Feature feature : all_features()) {
    if (used.has(feature)) features.push_back(name_of(feature));
  }
  Json tensors = Json::object();
  for (const Port port : all_ports()) {
    if (problem.has(port)) tensors[std::string(name_of(port))] = tensor_json(problem, port);
  }
  return {{"batches", problem.batches},
          {"q_heads", problem.q_heads},
          {"k_heads", problem.k_heads},
          {"v_heads", problem.v_heads},
          {"max_queries", problem.max_queries},
          {"max_keys", problem.max_keys},
          {"qk_dim", problem.qk_dim},
          {"v_dim", problem.v_dim},
          {"queries", problem.queries},
          {"keys", problem.keys},
          {"left_bound", or_null(problem.band.left)},
          {"right_bound", or_null(problem.band.right)},
          {"first_keys", problem.band.first_keys},
          {"bottom_right", problem.band.diagonal == Diagonal::BottomRight},
          {"scale", problem.scale},
          {"softcap", or_null(problem.attributes().softcap)},
          {"dropout_probability", or_null(problem.attributes().dropout_probability)},
          {"features", std::move(features)},
          {"tensors", std::move(tensors)}};
}

Json request(std::string_view op, const Case& spec, const Problem* problem) {
  Json json = {{"op", op}, {"options", spec.options}};
  json["graph"] = graph_to_json(spec.graph);
  json["problem"] = problem != nullptr ? problem_json(*problem) : Json();
  return json;
}

}  // namespace

std::string hello_request(const std::string& arch) {
  return compact_json({{"op", "hello"}, {"protocol", kProtocol}, {"arch", arch}});
}

std::string route_request(const Case& spec, const Problem* problem) {
  return compact_json(request("route", spec, problem));
}

std::string plan_request(const Problem& problem, bool will_run) {
  Json json = request("plan", problem.spec, &problem);
  json["will_run"] = will_run;
  return compact_json(json);
}

std::string reproducer_request(const Problem& problem, const std::string& seen) {
  Json json = request("repro", problem.spec, &problem);
  json["seen"] = seen;
  json["seed"] = problem.spec.seed;
  json["recipes"] = json["integers"] = Json::object();
  for (const Port port : problem.ports(Role::Input)) {
    const std::string name(name_of(port));
    json["recipes"][name] = recipe_to_json(problem.recipe(port));
    const auto integers = problem.spec.integers.find(problem.layout(port).uid);
    if (integers != problem.spec.integers.end()) json["integers"][name] = integers->second;
  }
  return compact_json(json);
}

std::string run_request(const Problem& problem, const std::map<Uid, std::filesystem::path>& files) {
  Json json = request("run", problem.spec, &problem);
  json["files"] = Json::object();
  for (const auto& [uid, path] : files) json["files"][std::to_string(uid)] = path.string();
  return compact_json(json);
}

}  // namespace attest::exec
