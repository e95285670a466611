#include "attest/bundles/readings.hpp"

#include <fmt/core.h>

#include <cmath>

namespace attest {
namespace {

DisputedReading default_scale(const Problem& problem) {
  Attributes theirs = problem.attributes();
  theirs.scale = static_cast<float>(1 / std::sqrt(static_cast<double>(problem.qk_dim)));
  return {.field = "attn_scale_value",
          .ours = "no scale is given, which means 1",
          .theirs = "1/sqrt(D) as the default scale",
          .edit_for_ours = "set attn_scale_value to 1",
          .edit_for_theirs = fmt::format("set attn_scale_value to {}", *theirs.scale),
          .their_attributes = theirs};
}

DisputedReading left_bound(const Problem& problem, int64_t bound) {
  Attributes theirs = problem.attributes();
  theirs.left_bound = bound + 1;
  return {.field = "left_bound",
          .ours = bound == 0 ? "0 is invalid, as in cuDNN"
                             : fmt::format("{0} keeps {0} keys up to the diagonal, as in cuDNN", bound),
          .theirs = fmt::format("a window one key wider ({} keys, the older meaning of left_bound)", bound + 1),
          .edit_for_ours = fmt::format("leave left_bound at {}", bound),
          .edit_for_theirs = fmt::format("set left_bound to {}", bound + 1),
          .their_attributes = theirs};
}

}  // namespace

std::vector<DisputedReading> disputed_readings(const Problem& problem) {
  const Attributes& attributes = problem.attributes();
  std::vector<DisputedReading> readings;
  if (!attributes.scale && !problem.has(Port::Scale) && problem.qk_dim > 1) readings.push_back(default_scale(problem));

  // The disputed key lies left_bound before the diagonal, so the diagonal must get that far.
  const bool top_left = attributes.diagonal_alignment == Diagonal::TopLeft && !attributes.causal_mask_bottom_right;
  const int64_t bound = attributes.left_bound.value_or(-1);
  if (bound >= 0 && bound < (top_left ? problem.max_queries : problem.max_keys)) {
    readings.push_back(left_bound(problem, bound));
  }
  return readings;
}

}  // namespace attest
