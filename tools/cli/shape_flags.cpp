#include "shape_flags.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

#include "attest/bundles/sources/recipe_file.hpp"
#include "attest/reference/problem.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/json.hpp"
#include "attest/reference/support/near_miss.hpp"
#include "text.hpp"

namespace attest::cli {
namespace {

constexpr int64_t kMaxSize = int64_t{1} << 30;

std::vector<int64_t> parse_shape(const std::string& text) {
  if (text.empty()) throw InputError("check: the flags of a case need --shape, such as --shape 1x8x2048x128");
  std::string listed = lower_case(text);
  std::erase_if(listed, [](char letter) { return std::string_view(" ()[]").find(letter) != std::string_view::npos; });
  std::ranges::replace(listed, 'x', ',');
  const auto sizes = parse_integers(listed);
  if (!sizes || sizes->size() != 4 || std::ranges::min(*sizes) < 1 || std::ranges::max(*sizes) > kMaxSize) {
    throw InputError(
        fmt::format("--shape: \"{}\" is not batches x heads x queries x head size, such as 1x8x2048x128", text));
  }
  return *sizes;
}

DataType parse_type(const std::string& text, const std::string& arch) {
  using enum DataType;
  const std::map<std::string, DataType> short_names{{"", BFloat16},
                                                    {"bf16", BFloat16},
                                                    {"fp16", Half},
                                                    {"float16", Half},
                                                    {"fp32", Float},
                                                    {"float32", Float},
                                                    {"fp8", arch == "gfx942" ? Fp8E4M3Fnuz : Fp8E4M3}};
  const std::string name = lower_case(text);
  if (short_names.contains(name)) return short_names.at(name);
  if (const auto type = data_type_named(name)) return *type;
  throw InputError(fmt::format("--type: \"{}\" is not bf16, fp16, fp32, fp8 or a type of docs/semantics.md", text));
}

float parse_scale(const std::string& text) {
  float scale = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), scale);
  if (error != std::errc() || end != text.data() + text.size() || !std::isfinite(scale)) {
    throw InputError(fmt::format("--scale: \"{}\" is not a number", text));
  }
  return scale;
}

Case case_of(const Json& recipe) {
  const JsonField document = JsonField::parse(compact_json({{"case", recipe}}), "the flags");
  return case_from_recipe(document, document.at("case"));
}

}  // namespace

void ShapeFlags::declare(Command& command) {
  command.option("--shape", shape_, "In place of a file: batches x heads x queries x head size, such as 1x8x2048x128");
  command.option("--keys", keys_, 1, kMaxSize, "With --shape: the keys (default: as many as queries)");
  command.option("--kv-heads", kv_heads_, 1, kMaxSize, "The heads of K and V (default: as many as Q has)");
  command.option("--v-head-size", v_head_size_, 1, kMaxSize, "The head size of V (default: that of Q)");
  command.option("--type", type_, "bf16 (default), fp16, fp32 or fp8");
  command.option("--layout", layout_, "The order in memory: bhsd (default) or bshd");
  command.option("--scale", scale_, "Of the scores (default: 1 / sqrt(head size))");
  command.flag("--causal", causal_, "Hide the keys after the diagonal");
  command.flag("--bottom-right", bottom_right_, "The diagonal ends at the last key, in place of starting at the first");
  command.option("--window", window_, 1, kMaxSize, "Hide all but so many keys up to the diagonal, which counts as one");
  command.option("--page-size", page_size_, 1, kMaxSize, "Page K and V, with so many keys in a page");
  command.flag("--backward", backward_, "Check the gradients");
  command.option("--feature", features_, "One more feature, such as stats, bias or sink; may be repeated");
}

std::string ShapeFlags::spelt_out() const {
  std::string text;
  for (const auto& [name, value] :
       {std::pair{"shape", shape_}, {"type", type_}, {"layout", layout_}, {"scale", scale_}}) {
    if (!value.empty()) text += fmt::format(" --{} {}", name, shell_word(value));
  }
  for (const auto& [name, value] : {std::pair{"keys", keys_},
                                    {"kv-heads", kv_heads_},
                                    {"v-head-size", v_head_size_},
                                    {"window", window_},
                                    {"page-size", page_size_}}) {
    if (value) text += fmt::format(" --{} {}", name, *value);
  }
  for (const auto& [name, is_set] :
       {std::pair{"causal", causal_}, {"bottom-right", bottom_right_}, {"backward", backward_}}) {
    if (is_set) text += fmt::format(" --{}", name);
  }
  for (const std::string& feature : features_) text += " --feature " + shell_word(feature);
  return text;
}

CaseEntry ShapeFlags::entry(const std::string& arch, std::optional<int64_t> seed) const {
  const std::vector<int64_t> sizes = parse_shape(shape_);
  const DataType type = parse_type(type_, arch);
  const std::string layout = lower_case(layout_);
  if (!layout.empty() && layout != "bhsd" && layout != "bshd") {
    throw InputError(fmt::format("--layout: \"{}\" is neither bhsd nor bshd", layout_));
  }
  const int64_t kv_heads = kv_heads_.value_or(sizes[1]);
  if (sizes[1] % kv_heads != 0) {
    throw InputError(fmt::format("--kv-heads: {} does not divide the {} heads of --shape", kv_heads, sizes[1]));
  }
  if (bottom_right_ && !causal_ && !window_) throw InputError("--bottom-right: it needs --causal or --window");

  const Json normal = {{"kind", "bell"}, {"lo", -1}, {"hi", 1}};
  Json recipe = {{"name", "case"},
                 {"seed", seed.value_or(0)},
                 {"type", name_of(type)},
                 {"batches", sizes[0]},
                 {"heads", {sizes[1], kv_heads, kv_heads}},
                 {"max_queries", sizes[2]},
                 {"max_keys", keys_.value_or(sizes[2])},
                 {"head_sizes", {sizes[3], v_head_size_.value_or(sizes[3])}},
                 {"features", features_},
                 {"inputs", {{"q", normal}, {"k", normal}, {"v", normal}}}};
  Json& attributes = recipe["attributes"];
  attributes["attn_scale_value"] = scale_.empty() ? 1 / std::sqrt(static_cast<double>(sizes[3])) : parse_scale(scale_);
  if (causal_ || window_) attributes["right_bound"] = 0;
  if (window_) attributes["left_bound"] = *window_;
  if (bottom_right_) attributes["diagonal_alignment"] = "BOTTOM_RIGHT";
  if (backward_) recipe["features"].push_back("backward");
  if (is_quantised(type)) {
    recipe["features"].push_back("descale");
    recipe["output_type"] = "bfloat16";
  }
  if (page_size_) {
    recipe["features"].push_back("paged");
    recipe["k_paging"] = recipe["v_paging"] = {{"page_size", *page_size_}, {"shuffled", true}};
  }
  Case spec = case_of(recipe);
  if (layout == "bshd") {
    for (const Port port : all_ports()) {
      const bool has_tokens = length_port_of(port) && spec.graph.has(port) && port != Port::Stats;
      if (has_tokens) recipe["layouts"][name_of(port)] = {{"order", "BSHD"}};
    }
    spec = case_of(recipe);
  }
  const std::string label = spelt_out().substr(1);
  return {label, "case", [label, spec] { return LoadedCase{label, spec}; }};
}

}  // namespace attest::cli
