// Small pictures of a failure, for reports.
#pragma once

#include "attest/fuzz/runner/outcome.hpp"
#include "attest/oracles/compare.hpp"
#include "attest/oracles/probes/mask_picture.hpp"

namespace attest {

// Error over bound in the head that holds the mismatch, which must have an index.
Picture error_picture(const Problem& problem, const Expected& expected, const Numerics& numerics,
                      const TensorData& data, const Mismatch& mismatch);

Picture mask_picture(const MaskPicture& mask);

}  // namespace attest
