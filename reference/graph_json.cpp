#include "attest/reference/graph_json.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "attest/reference/support/error.hpp"
#include "attest/reference/support/near_miss.hpp"

namespace attest {
namespace {

constexpr std::string_view kForwardNode = "SdpaAttributes";
constexpr std::string_view kBackwardNode = "SdpaBackwardAttributes";
constexpr std::string_view kPortSuffix = "_tensor_uid";
constexpr size_t kMaxTensors = 256;

// Types that hipDNN has and that no attention graph can use here.
constexpr auto kOtherTypes = std::to_array<std::string_view>({"unset", "int4"});
// What other libraries call a type.
const std::map<std::string, std::string> kForeignTypes{{"float16", "half"},  {"fp16", "half"},   {"bf16", "bfloat16"},
                                                       {"float32", "float"}, {"fp32", "float"},  {"float64", "double"},
                                                       {"fp64", "double"},   {"bool", "boolean"}};

template <class T>
struct Setting {
  const char* key;
  T Attributes::* member;
  std::optional<Direction> only = {};  // written for this direction alone
};

constexpr auto kFlags = std::to_array<Setting<bool>>({
    {"alibi_mask", &Attributes::alibi_mask},
    {"padding_mask", &Attributes::padding_mask},
    {"causal_mask", &Attributes::causal_mask},
    {"causal_mask_bottom_right", &Attributes::causal_mask_bottom_right},
    {"is_deterministic_algorithm", &Attributes::deterministic, Direction::Backward},
});
constexpr auto kReals = std::to_array<Setting<std::optional<float>>>({
    {"dropout_probability", &Attributes::dropout_probability},
    {"attn_scale_value", &Attributes::scale},
});
constexpr auto kIntegers = std::to_array<Setting<std::optional<int64_t>>>({
    {"left_bound", &Attributes::left_bound},
    {"right_bound", &Attributes::right_bound},
    {"max_seq_len_kv", &Attributes::max_seq_len_kv, Direction::Forward},
    {"max_total_seq_len_q", &Attributes::max_total_seq_len_q, Direction::Backward},
    {"max_total_seq_len_kv", &Attributes::max_total_seq_len_kv, Direction::Backward},
});

const char* settings_key(Direction direction) { return direction == Direction::Forward ? "attributes" : "parameters"; }

[[noreturn]] void refuse(const JsonField& field, std::string_view what) {
  throw Unsupported(fmt::format("{}: attest does not handle {}", field.where(), what));
}

std::string read_choice(const JsonField& field, std::initializer_list<std::string_view> choices) {
  const std::string name = field.string();
  const auto* found =
      std::ranges::find(choices, lower_case(name), [](std::string_view each) { return lower_case(each); });
  if (found == choices.end())
    field.fail(fmt::format("\"{}\" is not one of {}", name, fmt::join(std::span(choices), ", ")));
  return std::string(*found);
}

Diagonal read_diagonal(const JsonField& field) {
  if (read_choice(field, {"TOP_LEFT", "BOTTOM_RIGHT"}) == "TOP_LEFT") return Diagonal::TopLeft;
  if (field.string() != "BOTTOM_RIGHT") {
    field.fail(fmt::format("hipDNN takes \"{}\" for TOP_LEFT; write BOTTOM_RIGHT in capitals", field.string()));
  }
  return Diagonal::BottomRight;
}

std::string read_type_name(const JsonField& field) {
  std::string name = lower_case(field.string());
  if (data_type_named(name) || std::ranges::count(kOtherTypes, name) > 0) return name;
  const auto meant = kForeignTypes.find(name);
  field.fail(fmt::format("\"{}\" is not a data type{}", field.string(),
                         meant != kForeignTypes.end() ? fmt::format("; hipDNN calls it \"{}\"", meant->second) : ""));
}

template <class T, size_t N>
const Setting<T>* find_setting(const std::array<Setting<T>, N>& settings, std::string_view key) {
  const auto found = std::find_if(settings.begin(), settings.end(), [&](const auto& one) { return one.key == key; });
  return found != settings.end() ? &*found : nullptr;
}

const std::vector<std::string>& setting_keys() {
  static const std::vector<std::string> keys = [] {
    std::vector<std::string> all{"attest_softcap",     "sink_size",      "generate_stats",
                                 "diagonal_alignment", "implementation", "mma_core_mode"};
    for (const auto& flag : kFlags) all.emplace_back(flag.key);
    for (const auto& real : kReals) all.emplace_back(real.key);
    for (const auto& integer : kIntegers) all.emplace_back(integer.key);
    return all;
  }();
  return keys;
}

void read_setting(const std::string& key, const JsonField& field, Attributes& attributes) {
  if (const auto* flag = find_setting(kFlags, key)) {
    attributes.*flag->member = field.boolean();
  } else if (const auto* real = find_setting(kReals, key)) {
    attributes.*real->member = static_cast<float>(round_to(DataType::Float, field.number()));
  } else if (const auto* integer = find_setting(kIntegers, key)) {
    attributes.*integer->member = field.integer();
  } else if (key == "attest_softcap") {
    attributes.softcap = static_cast<float>(round_to(DataType::Float, field.number()));
  } else if (key == "generate_stats") {
    attributes.generate_stats = field.boolean();
  } else if (key == "diagonal_alignment") {
    attributes.diagonal_alignment = read_diagonal(field);
  } else if (key == "sink_size") {
    attributes.sink_size = field.integer();
  } else if (key == "implementation") {
    attributes.implementation = read_choice(field, {"AUTO", "COMPOSITE", "UNIFIED"});
  } else if (key == "mma_core_mode") {
    attributes.mma_core_mode = read_type_name(field);
  } else if (field.raw() != false || near_miss(key, setting_keys())) {
    // An unknown setting may change the result, so it cannot be skipped unless it is switched off.
    refuse(field, "this attribute" + did_you_mean(key, setting_keys()));
  }
}

std::string key_of(Port port) { return fmt::format("{}{}", name_of(port), kPortSuffix); }

[[noreturn]] void refuse_port(const std::string& key, const JsonField& field, Role role, Direction direction) {
  std::vector<std::string> keys;
  for (const Port port : all_ports()) {
    if (role_of(port, direction) == role) keys.push_back(key_of(port));
  }
  refuse(field, "this port" + did_you_mean(key, keys));
}

void check_node_keys(const JsonField& node, Direction direction) {
  refuse_near_misses(node, {"type", "name", "inputs", "outputs", settings_key(direction), "compute_data_type"});
  for (const std::string& key : setting_keys()) {
    if (const auto field = node.find(key)) field->fail(fmt::format("it belongs under \"{}\"", settings_key(direction)));
  }
}

void read_ports(const JsonField& section, Role role, Graph& graph) {
  for (const auto& [key, field] : section.members()) {
    if (field.is_null()) continue;
    const auto ports = all_ports();
    const auto port = std::find_if(ports.begin(), ports.end(), [&, &key = key](Port candidate) {
      return role_of(candidate, graph.direction) == role && key == key_of(candidate);
    });
    if (port == ports.end()) refuse_port(key, field, role, graph.direction);
    graph.uid_at(*port) = field.integer();
  }
}

std::string_view value_type_of(DataType type) {
  switch (type) {
    case DataType::Float:
      return "Float32Value";
    case DataType::Half:
      return "Float16Value";
    case DataType::BFloat16:
      return "BFloat16Value";
    case DataType::Double:
      return "Float64Value";
    case DataType::Int32:
      return "Int32Value";
    case DataType::Int64:
      return "Int64Value";
    case DataType::Boolean:
      return "BoolValue";
    default:
      return "Float8Value";
  }
}

uint64_t read_baked_value(const JsonField& tensor, const JsonField& value, DataType type) {
  const JsonField value_type = tensor.at("value_type");
  if (value_type.string() != value_type_of(type)) {
    value_type.fail(
        fmt::format("a {} tensor takes {}, not \"{}\"", name_of(type), value_type_of(type), value_type.string()));
  }
  if (type == DataType::Boolean) return value.boolean() ? 1 : 0;
  if (size_of(type) == 1) return value.integer(0, UINT8_MAX);
  if (type == DataType::Int32) return static_cast<uint32_t>(value.integer(INT32_MIN, INT32_MAX));
  return type == DataType::Int64 ? value.integer() : encode(type, value.number());
}

Json baked_value_to_json(DataType type, uint64_t bits) {
  if (type == DataType::Boolean) return bits != 0;
  if (size_of(type) == 1 || type == DataType::Int64) return static_cast<int64_t>(bits);
  return type == DataType::Int32 ? Json(static_cast<int32_t>(bits)) : json_number(decode(type, bits));
}

Tensor read_tensor(const JsonField& field) {
  refuse_near_misses(field, {"uid", "name", "data_type", "dims", "strides", "virtual", "alignment", "value",
                             "value_type", "ragged_offset_tensor_uid", "ragged_offset_multiplier",
                             "is_runtime_pass_by_value", "attest_alias", "attest_spare_rows", "attest_free_pad_rows"});
  Tensor tensor;
  tensor.uid = field.at("uid").integer();
  if (const auto name = field.find("name")) tensor.name = name->string();
  const std::string type_name = read_type_name(field.at("data_type"));
  if (!data_type_named(type_name)) refuse(field.at("data_type"), "tensors of type " + type_name);
  tensor.type = *data_type_named(type_name);
  tensor.dims = field.at("dims").integers();
  tensor.strides = field.at("strides").integers();
  if (const auto flag = field.find("virtual"); flag && flag->boolean()) refuse(*flag, "virtual tensors");
  if (const auto alignment = field.find("alignment")) tensor.alignment = alignment->integer();
  if (const auto offset = field.find("ragged_offset_tensor_uid")) tensor.ragged_offset = offset->integer();
  if (const auto multiplier = field.find("ragged_offset_multiplier")) tensor.ragged_multiplier = multiplier->integer();
  if (const auto flag = field.find("is_runtime_pass_by_value")) tensor.runtime_scalar = flag->boolean();
  if (const auto value = field.find("value")) tensor.baked_value = read_baked_value(field, *value, tensor.type);
  if (const auto alias = field.find("attest_alias")) tensor.alias = read_alias(*alias);
  if (const auto rows = field.find("attest_spare_rows")) tensor.spare_rows = rows->integer();
  if (const auto flag = field.find("attest_free_pad_rows")) tensor.has_free_pad_rows = flag->boolean();
  return tensor;
}

Json tensor_to_json(const Tensor& tensor) {
  Json json = {{"uid", tensor.uid},
               {"name", tensor.name},
               {"dims", tensor.dims},
               {"strides", tensor.strides},
               {"data_type", name_of(tensor.type)},
               {"virtual", false}};
  if (tensor.alignment != Tensor().alignment) json["alignment"] = tensor.alignment;
  if (tensor.ragged_offset) json["ragged_offset_tensor_uid"] = *tensor.ragged_offset;
  if (tensor.ragged_multiplier != 1) json["ragged_offset_multiplier"] = tensor.ragged_multiplier;
  if (tensor.runtime_scalar) json["is_runtime_pass_by_value"] = true;
  if (tensor.baked_value) {
    json["value_type"] = value_type_of(tensor.type);
    json["value"] = baked_value_to_json(tensor.type, *tensor.baked_value);
  }
  if (tensor.alias) json["attest_alias"] = {{"of", tensor.alias->of}, {"byte_offset", tensor.alias->byte_offset}};
  if (tensor.spare_rows != 0) json["attest_spare_rows"] = tensor.spare_rows;
  if (tensor.has_free_pad_rows) json["attest_free_pad_rows"] = true;
  return json;
}

Json settings_to_json(const Attributes& attributes, Direction direction) {
  Json json = Json::object();
  const bool forward = direction == Direction::Forward;
  const auto applies = [&](const auto& setting) {
    return setting.only.value_or(direction) == direction || attributes.*setting.member;
  };
  if (forward) json["generate_stats"] = attributes.generate_stats ? Json(*attributes.generate_stats) : Json();
  for (const auto& flag : kFlags) {
    if (applies(flag)) json[flag.key] = attributes.*flag.member;
  }
  for (const auto& real : kReals) {
    json[real.key] = attributes.*real.member ? json_number(*(attributes.*real.member)) : Json();
  }
  for (const auto& integer : kIntegers) {
    if (applies(integer)) json[integer.key] = attributes.*integer.member ? Json(*(attributes.*integer.member)) : Json();
  }
  json["diagonal_alignment"] = attributes.diagonal_alignment == Diagonal::TopLeft ? "TOP_LEFT" : "BOTTOM_RIGHT";
  if (forward) {
    json["mma_core_mode"] = attributes.mma_core_mode;
    json["implementation"] = attributes.implementation;
  }
  if (attributes.softcap) json["attest_softcap"] = json_number(*attributes.softcap);
  if (attributes.sink_size) json["sink_size"] = *attributes.sink_size;
  return json;
}

Json ports_to_json(const Graph& graph, Role role) {
  Json json = Json::object();
  for (const Port port : all_ports()) {
    if (role_of(port, graph.direction) != role || !(graph.has(port) || facts_of(port).is_always_written)) continue;
    json[key_of(port)] = graph.has(port) ? Json(*graph.uid_at(port)) : Json();
  }
  return json;
}

}  // namespace

bool has_sdpa_node(const JsonField& document) {
  const std::vector<JsonField> nodes = document.at("nodes").items();
  return std::any_of(nodes.begin(), nodes.end(), [](const JsonField& node) {
    const std::string type = node.at("type").string();
    if (type == kForwardNode || type == kBackwardNode) return true;
    // A misspelt type must not pass for another operation, which a walk would skip.
    if (lower_case(type).find("sdpa") != std::string::npos) {
      node.at("type").fail(fmt::format("\"{}\" is not one of {}, {}", type, kForwardNode, kBackwardNode));
    }
    return false;
  });
}

Alias read_alias(const JsonField& field) {
  field.allow_only({"uid", "of", "byte_offset"});
  const auto offset = field.find("byte_offset");
  return {field.at("of").integer(), offset ? offset->integer() : 0};
}

Attributes read_attributes(const JsonField& settings) {
  Attributes attributes;
  for (const auto& [key, field] : settings.members()) {
    if (!field.is_null()) read_setting(key, field, attributes);
  }
  return attributes;
}

Graph read_graph(const JsonField& document) {
  if (!has_sdpa_node(document)) document.at("nodes").fail(fmt::format("no {} or {} node", kForwardNode, kBackwardNode));
  const std::vector<JsonField> nodes = document.at("nodes").items();
  if (nodes.size() > 1) refuse(document.at("nodes"), "attention fused with other nodes");
  if (const auto flag = document.find("is_override_shape_enabled"); flag && flag->boolean()) {
    refuse(*flag, "shapes that are overridden at run time");
  }
  refuse_near_misses(document, {"name", "nodes", "tensors", "io_data_type", "compute_data_type",
                                "intermediate_data_type", "is_override_shape_enabled"});
  const JsonField& node = nodes.front();
  for (const char* key : {"io_data_type", "compute_data_type", "intermediate_data_type"}) {
    if (const auto type = document.find(key)) read_type_name(*type);
    if (const auto type = node.find(key)) read_type_name(*type);
  }

  Graph graph;
  if (const auto name = document.find("name")) graph.name = name->string();
  graph.direction = node.at("type").string() == kForwardNode ? Direction::Forward : Direction::Backward;
  check_node_keys(node, graph.direction);
  read_ports(node.at("inputs"), Role::Input, graph);
  read_ports(node.at("outputs"), Role::Output, graph);
  graph.attributes = read_attributes(node.at(settings_key(graph.direction)));

  const JsonField tensors = document.at("tensors");
  if (tensors.raw().size() > kMaxTensors) tensors.fail(fmt::format("over {} tensors", kMaxTensors));
  for (const JsonField& field : tensors.items()) {
    Tensor tensor = read_tensor(field);
    if (graph.find(tensor.uid) != nullptr) field.at("uid").fail(fmt::format("uid {} is used twice", tensor.uid));
    graph.tensors.push_back(std::move(tensor));
  }
  return graph;
}

Json graph_to_json(const Graph& graph) {
  Json node = {{"type", graph.direction == Direction::Forward ? kForwardNode : kBackwardNode},
               {"compute_data_type", "float"},
               {"name", ""}};
  node["inputs"] = ports_to_json(graph, Role::Input);
  node["outputs"] = ports_to_json(graph, Role::Output);
  node[settings_key(graph.direction)] = settings_to_json(graph.attributes, graph.direction);

  const Tensor* query = graph.find(Port::Q);
  Json json = {{"name", graph.name},
               {"io_data_type", name_of(query != nullptr ? query->type : DataType::Float)},
               {"compute_data_type", "float"},
               {"intermediate_data_type", "float"}};
  json["nodes"].push_back(std::move(node));
  json["tensors"] = Json::array();
  for (const Tensor& tensor : graph.tensors) json["tensors"].push_back(tensor_to_json(tensor));
  return json;
}

}  // namespace attest
