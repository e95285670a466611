#pragma once

#include <span>
#include <string>

#include "attest/oracles/mask_picture.hpp"
#include "attest/reference/band.hpp"

namespace attest {

// The simplest sentence that accounts for every probed pair. `heads` have one cell per pair, and some cell is wrong.
std::string explain_masks(std::span<const MaskPicture> heads, const Band& asked);

}  // namespace attest
