#include "attest/bundles/sources/readings.hpp"

#include <fmt/format.h>

#include <cmath>

#include "attest/reference/problem.hpp"

namespace attest {
namespace {

DisputedReading default_scale(const Problem& problem) {
  const auto scale = static_cast<float>(1 / std::sqrt(static_cast<double>(problem.qk_dim)));
  return {.field = "attn_scale_value",
          .ours = "no scale is given, which means 1",
          .theirs = "1/sqrt(D) as the default scale",
          .edit_for_ours = "set attn_scale_value to 1",
          .edit_for_theirs = fmt::format("set attn_scale_value to {}", scale),
          .apply_theirs = [scale](Attributes& attributes) { attributes.scale = scale; }};
}

DisputedReading left_bound(int64_t bound) {
  return {.field = "left_bound",
          .ours = bound == 0 ? "0 is invalid, as in cuDNN"
                             : fmt::format("{0} keeps {0} keys up to the diagonal, as in cuDNN", bound),
          .theirs = fmt::format("a window one key too wide ({} keys, the older meaning of left_bound)", bound + 1),
          .edit_for_ours = bound == 0 ? ""
                                      : fmt::format("leave left_bound at {} ({} for a reader with the older meaning)",
                                                    bound, bound - 1),
          .edit_for_theirs = fmt::format("set left_bound to {}", bound + 1),
          .apply_theirs = [bound](Attributes& attributes) { attributes.left_bound = bound + 1; }};
}

}  // namespace

std::vector<DisputedReading> disputed_readings(const Case& spec) {
  const Attributes& attributes = spec.graph.attributes;
  Case sized{.graph = spec.graph};
  if (attributes.left_bound == 0) sized.graph.attributes.left_bound = 1;
  const Problem problem = resolve_sizes(std::move(sized));
  std::vector<DisputedReading> readings;
  if (!attributes.scale && !problem.has(Port::Scale) && problem.qk_dim > 1) readings.push_back(default_scale(problem));

  // The disputed key lies left_bound before the diagonal, so the diagonal must get that far.
  const bool top_left = attributes.diagonal_alignment == Diagonal::TopLeft && !attributes.causal_mask_bottom_right;
  const int64_t bound = attributes.left_bound.value_or(-1);
  if (bound >= 0 && bound < (top_left ? problem.max_queries : problem.max_keys)) {
    readings.push_back(left_bound(bound));
  }
  return readings;
}

DisputedReading all_together(const std::vector<DisputedReading>& readings) {
  DisputedReading all;
  for (const DisputedReading& reading : readings) {
    const std::string joint = all.theirs.empty() ? "" : " and ";
    all.theirs += joint + reading.theirs;
    all.edit_for_theirs += joint + reading.edit_for_theirs;
  }
  all.apply_theirs = [readings](Attributes& attributes) {
    for (const DisputedReading& reading : readings) reading.apply_theirs(attributes);
  };
  return all;
}

}  // namespace attest
