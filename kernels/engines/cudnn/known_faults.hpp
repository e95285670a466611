// What cuDNN 9.19 accepts on Hopper and then gets wrong. docs/semantics.md gives a case for each.
#pragma once

#include <optional>

#include "attest/kernels/engine.hpp"

namespace attest::cudnn {

// The cause is also the name of the case in tests/data/cudnn/faults/.
std::optional<Decline> check_known_faults(const Problem& problem);

// cuDNN multiplies pad rows by zero, against rule 34. In this copy, unused input elements hold a number and not NaN,
// so that any other use of them still shows.
TensorData with_finite_padding(const Problem& problem, const TensorData& data);

}  // namespace attest::cudnn
