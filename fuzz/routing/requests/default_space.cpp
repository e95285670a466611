#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "attest/fuzz/generator/space.hpp"
#include "attest/fuzz/routing/requests/space.hpp"
#include "attest/reference/cases/encoding_json.hpp"

namespace attest::routing {
namespace {

// The first two blocks share their sizes, so that each deprecated flag meets the bounds that it stands for.
constexpr std::string_view kBlocks = R"(
{"batch": [1, 2], "heads": [[4, 2]], "head_size": [64, 128], "type": ["bfloat16", "half"], "layout": ["bshd"],
 "lengths": [1, [1, 8], [1, 300], [2, 4], 4, [4, 2], [4, 24], 64, [197, 400], [200, 1000], 256, [300, 130]],
 "storage": ["dense", "padded", "ragged", "paged"], "alignment": ["top-left", "bottom-right"],
 "left_bound": [null, 2, 3, 128], "right_bound": [null, 0, 1, 16]},

{"heads": [[4, 2]], "layout": ["bshd"], "lengths": [1, [1, 8], [2, 4], 4, [4, 2], [200, 1000], 256],
 "storage": ["dense", "ragged"], "flag": ["causal_mask", "causal_mask_bottom_right"],
 "alignment": ["top-left", "bottom-right"], "left_bound": [null, -1, 3], "right_bound": [null, 0, 1]},

{"heads": [1, 8, [8, 1], [16, 1], [6, 2]], "lengths": [[1, 40], 33, [130, 257]],
 "head_size": [32, 64, 80, 128, [192, 128], 192, 256, 512], "type": ["bfloat16", "half", "float"],
 "layout": ["bhsd", "bshd"], "storage": ["dense", "ragged", "paged"], "alignment": ["bottom-right"],
 "right_bound": [null, 0]},

{"heads": [2, [8, 1], [6, 2]], "lengths": [[1, 40], 33, [130, 140]], "head_size": [128, 256],
 "type": ["fp8_e4m3", "fp8_e4m3_fnuz"], "layout": ["bshd"], "storage": ["dense", "ragged", "paged"],
 "alignment": ["bottom-right"], "right_bound": [null, 0]},

{"heads": [2, [4, 1]], "lengths": [33, 64, [40, 130], [130, 40], [70, 300]], "head_size": [64, 128, [192, 128], 192],
 "type": ["bfloat16", "half"], "layout": ["bshd"], "storage": ["dense", "ragged"],
 "alignment": ["top-left", "bottom-right"], "left_bound": [null, 3], "right_bound": [null, 0],
 "features": [["backward"]]},

{"lengths": [[1, 40], 33, [130, 140]], "layout": ["bshd", "sbhd"], "storage": ["dense", "ragged"], "right_bound": [0],
 "scale": [null, 1.0, 0.125, 0.0, -0.125],
 "features": [[], ["stats"], ["max-sum-exp"], ["scale-tensor"], ["bias"], ["alibi"], ["sink"], ["softcap"],
              ["block-mask"], ["dropout-mask"], ["dropout-philox"], ["deterministic"]]},

{"heads": [[4, 2], 3], "lengths": [[130, 140], [140, 300]], "head_size": [64, 100, 128, [192, 128]],
 "layout": ["bhsd", "bshd"], "storage": ["dense", "ragged"], "alignment": ["bottom-right"], "right_bound": [null, 0],
 "scale": [0.125],
 "features": [["stats"], ["sink"], ["softcap"], ["dropout-philox"], ["backward"], ["backward", "deterministic"],
              ["backward", "dropout-philox"]]},

{"heads": [3, [6, 2]], "lengths": [[130, 140], [140, 300]], "head_size": [64, 128, [192, 128]], "layout": ["gaps"],
 "storage": ["dense", "ragged"], "alignment": ["bottom-right"], "right_bound": [null, 0], "scale": [0.125],
 "features": [[], ["stats"], ["backward"]]},

{"batch": [3], "heads": [[8, 2]], "lengths": [[130, 140]], "type": ["fp8_e4m3", "fp8_e4m3_fnuz"],
 "layout": ["bshd", "gaps"], "storage": ["dense", "ragged"], "scale": [0.125], "descales": ["scalar", "per-head"]},

{"lengths": [140], "layout": ["bshd"], "storage": ["dense", "ragged"], "right_bound": [0], "bias": ["shared"],
 "features": [["bias"], ["alibi"], ["backward", "bias"], ["backward", "alibi"]]},

{"batch": [1, 3], "heads": [[8, 1], [16, 2], [32, 2]], "lengths": [[1, 300], [3, 70]], "type": ["bfloat16", "half"],
 "layout": ["bshd"], "storage": ["paged", "ragged-paged"], "alignment": ["bottom-right"], "right_bound": [null, 0],
 "scale": [0.08838834764831845]},

{"heads": [[8, 1], [16, 1]], "lengths": [[1, 300], [4, 300], [33, 70]], "layout": ["bshd"],
 "storage": ["paged", "ragged-paged"], "page_size": [1, 16, 24, 64, 256], "alignment": ["bottom-right"],
 "left_bound": [null, 33], "right_bound": [0], "features": [[], ["sink"]]},

{"batch": [1, 8], "heads": [8, 128], "lengths": [8191, 8200, [1, 131072], [65537, 64]], "layout": ["bhsd", "bshd"],
 "alignment": ["bottom-right"], "right_bound": [null, 0]},

{"batch": [65535, 65536], "heads": [1], "lengths": [4]})";

constexpr std::string_view kOptionAxes = R"(
 "lengths": [[1, 8], 64, [40, 130], [130, 300]], "head_size": [128, [192, 128]], "layout": ["bshd"],
 "storage": ["dense", "ragged"], "alignment": ["bottom-right"], "right_bound": [null, 0],
 "features": [[], ["backward"]])";

Json lengths_for(const KernelProfile& profile) {
  const auto queries = [&](int64_t wanted) {
    return profile.query_limit > 0 ? std::min(wanted, profile.query_limit) : wanted;
  };
  // Some kernels take only whole tiles, and others only what those do not.
  const int64_t tile = profile.key_tile;
  // A library may keep short sequences from its assembly kernels, hence the last.
  return {{queries(tile), tile}, {queries(48), tile + 16}, {queries(tile + 16), 48}, {queries(136), 272}};
}

// A few plain requests with all that the kernel says that it needs.
Json block_for(const KernelProfile& profile) {
  using enum Feature;
  const Features needs = profile.required;
  const auto [qk_dim, v_dim] = profile.head_sizes.back();
  const char* storage = needs.has(Paged)                            ? (needs.has(RaggedQ) ? "ragged-paged" : "paged")
                        : needs.has(RaggedQ) || needs.has(RaggedKv) ? "ragged"
                        : needs.has(Padded)                         ? "padded"
                                                                    : "dense";
  const int64_t group = !profile.group_sizes.empty() ? profile.group_sizes.back() : needs.has(Gqa) ? 2 : 1;
  Json block = {{"batch", {2}},
                {"heads", Json::array({{group, 1}})},
                {"lengths", lengths_for(profile)},
                {"head_size", Json::array({{qk_dim, v_dim}})},
                {"type", {name_of(profile.types.front())}},
                {"layout", {"bshd"}},
                {"storage", {storage}},
                {"scale", {static_cast<float>(1 / std::sqrt(static_cast<double>(qk_dim)))}}};
  if (profile.scale) block["scale"] = {*profile.scale};
  if (!profile.encodings.empty()) block["encodings"].push_back(encodings_to_json(profile.encodings));
  // Which persistent kernel decodes goes by the queries times the heads.
  if (needs.has(Paged) && !profile.encodings.empty() && profile.query_limit > 0) {
    for (int64_t queries = 1; queries < profile.query_limit; ++queries) block["lengths"].push_back({queries, 272});
    for (const int64_t each : profile.group_sizes) {
      if (each != group && each % 4 == 0) block["heads"].push_back({each, 1});
    }
  }
  // Sequences of several lengths leave a dense Q with pad rows, which a paged kernel need not take.
  if (needs.has(Paged)) block["batch"] = {1};
  if (!profile.page_sizes.empty()) block["page_size"] = {profile.page_sizes.front()};
  if (needs.has(BottomRight)) block["alignment"] = {"bottom-right"};
  if (needs.has(Window)) block["left_bound"] = {9};
  if (needs.has(Causal) || needs.has(RightBound)) block["right_bound"] = {needs.has(Causal) ? 0 : 3};
  block["features"].push_back(feature_names(needs.without(kFeaturesOfOtherAxes)));
  for (const auto& [name, value] : profile.options) block["options"][name] = {value};
  return block;
}

}  // namespace

RequestSpace default_space(const std::vector<OptionSpec>& options, const std::vector<KernelProfile>& profiles) {
  std::string blocks(kBlocks);
  for (const OptionSpec& option : options) {
    for (size_t value = 1; value < option.values.size(); ++value) {
      blocks += fmt::format(R"(,{{{}, "options": {{{}: [{}]}}}})", kOptionAxes, compact_json(option.name),
                            compact_json(option.values[value]));
    }
  }
  std::set<std::string> of_kernels;
  for (const KernelProfile& profile : profiles) of_kernels.insert(compact_json(block_for(profile)));
  for (const std::string& block : of_kernels) blocks.append(",").append(block);
  const std::string text = R"({"format": "attest-route-space", "version": 1, "blocks": [)" + blocks + "]}";
  return RequestSpace(JsonField::parse(text, "the default space"));
}

}  // namespace attest::routing
