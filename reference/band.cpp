#include "attest/reference/band.hpp"

#include <fmt/format.h>

#include "attest/reference/support/error.hpp"

namespace attest {
namespace {

std::optional<int64_t> read_bound(const std::optional<int64_t>& bound, const char* field) {
  if (!bound || *bound == -1) return std::nullopt;
  if (*bound < -1) throw InvalidGraph(4, field, fmt::format("{} is below -1", *bound));
  return bound;
}

}  // namespace

Band band_of(const Attributes& attributes) {
  Band band{read_bound(attributes.left_bound, "left_bound"), read_bound(attributes.right_bound, "right_bound"),
            attributes.diagonal_alignment};
  if (band.left == 0) throw InvalidGraph(4, "left_bound", "0 hides the diagonal; a window of one key is 1");
  if (attributes.causal_mask && attributes.causal_mask_bottom_right) {
    throw InvalidGraph(5, "causal_mask", "set together with causal_mask_bottom_right");
  }
  if (attributes.causal_mask || attributes.causal_mask_bottom_right) band.right = band.right.value_or(0);
  if (attributes.causal_mask_bottom_right) band.diagonal = Diagonal::BottomRight;
  const int64_t first_keys = attributes.sink_size.value_or(0);
  if (first_keys < 0) throw InvalidGraph(38, "sink_size", fmt::format("{} is below 0", first_keys));
  if (band.left) band.first_keys = first_keys;
  return band;
}

std::string describe(const Band& band) {
  if (band.is_open()) return "no mask";
  std::string text(name_of(band.diagonal));
  if (band.left) text += fmt::format(", left bound {}", *band.left);
  if (band.right) text += fmt::format(", right bound {}", *band.right);
  if (band.first_keys > 0) text += fmt::format(", first {} keys kept", band.first_keys);
  return text;
}

}  // namespace attest
