#pragma once

#include <optional>
#include <span>
#include <string>

#include "attest/oracles/probes/mask_picture.hpp"
#include "attest/reference/band.hpp"

namespace attest {

struct MaskExplanation {
  std::string topic;  // what is wrong, without numbers, such as "left bound"
  std::string sentence;
};

// The simplest sentence that accounts for every probed pair. `heads` have one cell per pair, and some cell is wrong.
// Nothing if the only fault is rows of zeros that no band explains: a store can cause those as well as a mask.
std::optional<MaskExplanation> explain_masks(std::span<const MaskPicture> heads, const Band& asked);

}  // namespace attest
