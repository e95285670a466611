#include "attest/bundles/hipdnn/sweep.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "attest/reference/graph.hpp"
#include "attest/reference/support/near_miss.hpp"

namespace attest::hipdnn {
namespace {

constexpr int kNewestVersion = 2;
constexpr std::string_view kPlaceholderStart = "${case.";
// Placeholders multiply: a small template and a small case could otherwise fill the memory.
constexpr size_t kMaxFilledBytes = size_t{16} << 20;
constexpr size_t kMaxListItems = 1024;

// Every list that is searched once per item of another is read here, which bounds the work.
std::vector<JsonField> short_list(const JsonField& object, std::string_view key) {
  const auto list = object.find(key);
  if (!list) return {};
  if (list->raw().size() > kMaxListItems) list->fail(fmt::format("over {} items", kMaxListItems));
  return list->items();
}

std::optional<Uid> uid_of(const Json& tensor) {
  const auto uid = tensor.find("uid");
  return uid != tensor.end() && uid->is_number_integer() ? std::optional(uid->get<Uid>()) : std::nullopt;
}

Json::iterator find_tensor(Json& graph, const JsonField& uid) {
  Json& tensors = graph["tensors"];
  const Uid wanted = uid.integer();
  const auto found =
      std::find_if(tensors.begin(), tensors.end(), [&](const Json& one) { return uid_of(one) == wanted; });
  if (found == tensors.end()) uid.fail(fmt::format("the graph has no tensor with uid {}", wanted));
  return found;
}

void drop_tensor(Json& graph, const JsonField& uid) {
  graph["tensors"].erase(find_tensor(graph, uid));
  for (Json& node : graph["nodes"]) {
    for (const char* section : {"inputs", "outputs"}) {
      if (!node.contains(section)) continue;
      for (Json& port : node[section]) {
        if (port == uid.integer()) port = nullptr;
      }
    }
  }
}

const Json* follow(const Json* value, std::string_view dotted_path) {
  while (value != nullptr) {
    const size_t dot = dotted_path.find('.');
    const auto member = value->find(std::string(dotted_path.substr(0, dot)));
    value = member != value->end() ? &*member : nullptr;
    if (dot == std::string_view::npos) break;
    dotted_path.remove_prefix(dot + 1);
  }
  return value;
}

std::vector<std::string> keys_of(const Json& object) {
  std::vector<std::string> keys;
  for (const auto& member : object.items()) keys.push_back(member.key());
  return keys;
}

class PlaceholderFiller {
 public:
  explicit PlaceholderFiller(const JsonField& entry) : entry_(entry) {
    const auto values = entry.find("values");
    if (!values) return;
    values_ = &values->raw();
    for (const JsonField& tensor : short_list(*values, "tensors")) {
      if (!tensors_.emplace(tensor.at("uid").integer(), &tensor.raw()).second) tensor.at("uid").fail("listed twice");
    }
  }

  void fill(Json& value, std::optional<Uid> tensor) {
    if (value.is_structured()) {
      if (const auto uid = uid_of(value)) tensor = uid;
      for (Json& member : value) fill(member, tensor);
      return;
    }
    const std::string_view text = value.is_string() ? value.get_ref<const std::string&>() : std::string_view();
    if (!text.starts_with(kPlaceholderStart) || !text.ends_with('}')) return;
    value = look_up(text.substr(kPlaceholderStart.size(), text.size() - kPlaceholderStart.size() - 1), tensor);
    filled_bytes_ += compact_json(value).size();
    if (filled_bytes_ > kMaxFilledBytes) entry_.fail("its placeholders expand to over 16 MiB");
  }

 private:
  const Json& look_up(std::string_view path, std::optional<Uid> tensor) const {
    const auto own = tensor ? tensors_.find(*tensor) : tensors_.end();
    if (const Json* value = follow(own != tensors_.end() ? own->second : nullptr, path)) return *value;
    // The value for all tensors must not stand in for a misspelt one of this tensor.
    if (const auto typed = own != tensors_.end() ? near_miss(path, keys_of(*own->second)) : std::nullopt) {
      entry_.fail(fmt::format("values.tensors has \"{}\" for uid {}; did you mean \"{}\"?", *typed, *tensor, path));
    }
    if (tensor && (path == "dims" || path == "strides" || path == "data_type")) {
      entry_.fail(fmt::format("values.tensors has no {} for uid {}", path, *tensor));
    }
    if (const Json* value = follow(values_, path)) return *value;
    entry_.fail(fmt::format("no value for the placeholder ${{case.{}}}", path));
  }

  const JsonField& entry_;
  const Json* values_ = nullptr;
  std::map<Uid, const Json*> tensors_;
  size_t filled_bytes_ = 0;
};

void apply_patch(const JsonField& patch, Json& target) {
  if (!target.is_object()) patch.fail("what it patches is not an object");
  refuse_near_misses(patch, {"uid", "node", "section", "set", "remove"});
  if (!patch.find("set") && !patch.find("remove")) patch.fail("it has neither \"set\" nor \"remove\"");
  if (const auto set = patch.find("set")) {
    for (const auto& [key, value] : set->members()) {
      target[key] = value.raw();
      if (target.size() > kMaxListItems) set->fail(fmt::format("the patched object has over {} keys", kMaxListItems));
    }
  }
  const std::vector<std::string> present = keys_of(target);
  for (const JsonField& key : short_list(patch, "remove")) {
    // Ports differ by a letter, and one may be absent already.
    const bool is_port = key.string().ends_with("_tensor_uid");
    if (const auto meant = near_miss(key.string(), present, is_port ? 0 : 2)) {
      key.fail(fmt::format("there is no \"{}\" to remove; did you mean \"{}\"?", key.string(), *meant));
    }
    target.erase(key.string());
  }
}

// A node is given by its position or its name.
Json& find_node(Json& graph, const JsonField& node) {
  Json& nodes = graph["nodes"];
  if (!node.is_string()) return nodes[node.integer(0, std::ssize(nodes) - 1)];
  for (Json& candidate : nodes) {
    if (candidate.contains("name") && candidate["name"] == node.raw()) return candidate;
  }
  node.fail("the graph has no node of this name");
}

void patch_node(Json& graph, const JsonField& patch) {
  Json& node = find_node(graph, patch.at("node"));
  const auto section = patch.find("section");
  if (section && !node.contains(section->string())) section->fail("the node has no such section");
  apply_patch(patch, section ? node[section->string()] : node);
}

}  // namespace

std::vector<JsonField> sweep_cases(const JsonField& sweep) {
  refuse_near_misses(sweep, {"version", "cases"});
  if (const auto version = sweep.find("version")) version->integer(1, kNewestVersion);
  return sweep.at("cases").items();
}

JsonField expand_case(const JsonField& graph_template, const JsonField& entry, const std::string& label) {
  for (const char* key : {"nodes", "tensors"}) {
    if (short_list(graph_template, key).empty()) graph_template.fail(fmt::format("it has no {}", key));
  }
  refuse_near_misses(
      entry, {"id", "values", "metadata", "golden", "absent_tensors", "add_tensors", "node_patches", "tensor_patches"});
  Json graph = graph_template.raw();
  for (const JsonField& uid : short_list(entry, "absent_tensors")) drop_tensor(graph, uid);
  PlaceholderFiller(entry).fill(graph, std::nullopt);
  for (const JsonField& tensor : short_list(entry, "add_tensors")) graph["tensors"].push_back(tensor.raw());
  for (const JsonField& patch : short_list(entry, "node_patches")) patch_node(graph, patch);
  for (const JsonField& patch : short_list(entry, "tensor_patches")) {
    apply_patch(patch, *find_tensor(graph, patch.at("uid")));
  }
  return JsonField::adopt(std::move(graph), label);
}

}  // namespace attest::hipdnn
