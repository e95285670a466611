#include "attest/bundles/hipdnn/meta.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "attest/bundles/hipdnn/memory_keys.hpp"
#include "attest/reference/cases/case_json.hpp"
#include "attest/reference/support/near_miss.hpp"

namespace attest::hipdnn {
namespace {

constexpr int kNewestMetaVersion = 2;
constexpr size_t kMaxClaims = 4'000'000;  // cases and architectures multiply

void check_count(const JsonField& values, size_t listed, const Tensor& tensor) {
  double elements = 1;
  for (const int64_t extent : tensor.dims) elements *= static_cast<double>(extent);
  if (static_cast<double>(listed) != elements) {
    values.fail(fmt::format("{} values for the {} elements of tensor {}", listed, elements, tensor.uid));
  }
}

bool repeats(const JsonField& recipe) {
  const auto repeat = recipe.find("repeat");
  return !repeat || repeat->boolean();
}

// Read from the JSON again, because a Recipe's doubles cannot hold every int64.
std::vector<int64_t> integers_of(const JsonField& field, Recipe::Kind kind, const Tensor& tensor) {
  std::vector<int64_t> listed =
      kind == Recipe::Kind::Fixed ? std::vector{field.at("value").integer()} : field.at("values").integers();
  const size_t count = integer_count(tensor);
  if (tensor.ragged_offset && (listed.size() > count || !repeats(field))) return listed;
  std::vector<int64_t> values(count);
  for (size_t index = 0; index < count; ++index) values[index] = listed[index % listed.size()];
  return values;
}

// A recipe that gives only a seed keeps its port's default range.
Recipe recipe_of(const JsonField& field, const Graph& graph, Uid uid) {
  Recipe written = read_recipe(field);
  if (written.kind != Recipe::Kind::Uniform || field.find("lo") || field.find("hi")) return written;
  for (const Port port : all_ports()) {
    if (graph.uid_at(port) != uid) continue;
    Recipe recipe = default_recipe(graph, port);
    recipe.seed = written.seed;
    return recipe;
  }
  return written;
}

void apply_inputs(const JsonField& inputs, Case& spec) {
  for (const auto& [key, field] : inputs.members()) {
    const Tensor& tensor = *spec.graph.find(read_uid_key(key, field, spec.graph));
    const Recipe recipe = recipe_of(field, spec.graph, tensor.uid);
    const bool is_integer = holds_integers(spec.graph, tensor);
    const bool is_packed_table = is_integer && tensor.ragged_offset;
    const bool is_list = recipe.kind == Recipe::Kind::Values;
    if (is_list && !repeats(field) && !is_packed_table) check_count(field.at("values"), recipe.values.size(), tensor);
    if (is_integer && (is_list || recipe.kind == Recipe::Kind::Fixed)) {
      spec.integers[tensor.uid] = integers_of(field, recipe.kind, tensor);
    } else {
      spec.recipes[tensor.uid] = recipe;
    }
  }
}

void append_flat(const JsonField& field, std::vector<int64_t>& values) {
  if (!field.is_array()) return values.push_back(field.integer());
  for (const JsonField& item : field.items()) append_flat(item, values);
}

std::vector<int64_t> row_counts(const JsonField& list) {
  std::vector<int64_t> rows;
  for (const JsonField& item : list.items()) rows.push_back(item.integer(0, INT32_MAX));
  return rows;
}

void apply_config_values(const JsonField& config, Case& spec) {
  for (const auto& [key, port] : {std::pair{"seq_lens_q", Port::SeqLenQ},
                                  {"seq_lens_kv", Port::SeqLenKv},
                                  {"page_table_k", Port::PageTableK},
                                  {"page_table_v", Port::PageTableV}}) {
    const auto field = config.find(key);
    const Tensor* tensor = spec.graph.find(port);
    // Lengths of another rank are by now the obsolete running sums, which resolve() names.
    if (!field || tensor == nullptr || tensor->dims.size() != 4 || spec.integers.contains(tensor->uid)) continue;
    std::vector<int64_t>& values = spec.integers[tensor->uid];
    append_flat(*field, values);
    if (!tensor->ragged_offset) check_count(*field, values.size(), *tensor);
  }
  const auto sinks = config.find("sinks");
  const Tensor* sink = spec.graph.find(Port::Sink);
  if (!sinks || !sinks->is_array() || sink == nullptr || spec.recipes.contains(sink->uid)) return;
  Recipe recipe{.kind = Recipe::Kind::Values};
  for (const JsonField& item : sinks->items()) recipe.values.push_back(item.number());
  check_count(*sinks, recipe.values.size(), *sink);
  spec.recipes[sink->uid] = recipe;
}

BlockRows read_block_rows(const JsonField& config, const Graph& graph) {
  auto blocks = config.find("ragged_physical_lens");
  if (const auto ragged = config.find("ragged"); !blocks && ragged && ragged->is_object())
    blocks = ragged->find("blocks");
  BlockRows rows;
  for (const auto& [key, side] : {std::pair{"q", Port::SeqLenQ}, {"kv", Port::SeqLenKv}}) {
    auto list = blocks && blocks->is_object() ? blocks->find(key) : blocks;
    if (!list && !graph.has(side)) list = config.find(fmt::format("seq_lens_{}", key));
    if (list) rows[side] = row_counts(*list);
  }
  return rows;
}

// Generators put what they like in `config`, so a near miss there may be no slip.
void note_near_misses(const JsonField& config, std::vector<std::string>& notes) {
  const std::vector<std::string> keys{"seq_lens_q", "seq_lens_kv",          "page_table_k", "page_table_v",
                                      "sinks",      "ragged_physical_lens", "ragged"};
  for (const auto& [key, field] : config.members()) {
    const auto meant = near_miss(key, keys);
    if (!meant || config.find(*meant) || !(field.is_array() || field.is_object())) continue;
    notes.push_back(fmt::format("the metadata's config.{} is not read; did you mean \"{}\"?", key, *meant));
  }
}

bool is_only_routed(const JsonField& level) {
  const std::string name = lower_case(level.string());
  if (name != "applicability" && name != "buildable" && name != "full") {
    level.fail(fmt::format("\"{}\" is not one of applicability, buildable, full", level.string()));
  }
  return name != "full";
}

std::set<std::string> read_archs(const JsonField& platforms_by_arch) {
  std::set<std::string> archs;
  for (const auto& [arch, platforms] : platforms_by_arch.members()) {
    if (!platforms.strings().empty()) archs.insert(lower_case(arch));
  }
  return archs;
}

std::vector<std::pair<std::string, JsonField>> claims_by_engine(const JsonField& support) {
  refuse_near_misses(support, {"version", "claims"});
  support.at("version").integer(1, 1);
  return support.at("claims").members();
}

}  // namespace

BlockRows apply_meta(const JsonField& meta, LoadedCase& loaded) {
  refuse_near_misses(meta, {"format_version", "expected_rejection", "seed", "inputs", "config", "aliases",
                            "start_offsets", "live_rows", "enforcement_level"});
  meta.at("format_version").integer(1, kNewestMetaVersion);
  if (const auto flag = meta.find("expected_rejection")) loaded.expected_rejection = flag->boolean();
  if (const auto seed = meta.find("seed")) loaded.spec.seed = seed->unsigned_integer();
  if (const auto level = meta.find("enforcement_level")) loaded.is_only_routed = is_only_routed(*level);
  apply_memory_keys(meta, loaded.spec);
  if (const auto inputs = meta.find("inputs")) apply_inputs(*inputs, loaded.spec);
  const auto config = meta.find("config");
  if (!config) return {};
  note_near_misses(*config, loaded.notes);
  apply_config_values(*config, loaded.spec);
  return read_block_rows(*config, loaded.spec.graph);
}

SupportClaims read_claims(const JsonField& support) {
  SupportClaims claims;
  for (const auto& [engine, claim] : claims_by_engine(support)) {
    if (std::set<std::string> archs = read_archs(claim); !archs.empty()) claims[engine] = std::move(archs);
  }
  return claims;
}

std::map<std::string, SupportClaims> read_sweep_claims(const JsonField& support) {
  std::map<std::string, SupportClaims> claims;
  size_t count = 0;
  for (const auto& [engine, groups] : claims_by_engine(support)) {
    for (const JsonField& group : groups.items()) {
      const std::set<std::string> archs = read_archs(group.at("support"));
      const std::vector<std::string> ids = group.at("cases").strings();
      count += ids.size() * archs.size();
      if (count > kMaxClaims) group.fail(fmt::format("the file makes over {} claims", kMaxClaims));
      if (archs.empty()) continue;
      for (const std::string& id : ids) claims[id][engine].insert(archs.begin(), archs.end());
    }
  }
  return claims;
}

}  // namespace attest::hipdnn
