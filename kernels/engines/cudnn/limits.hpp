// The graphs that are not put to cuDNN, because its interface has no way to state them.
#pragma once

#include <optional>
#include <vector>

#include "attest/kernels/engine.hpp"

namespace attest::cudnn {

std::vector<KernelProfile> profiles();
std::string kernel_name(const Problem& problem);
std::optional<Decline> check_limits(const Problem& problem);
Numerics numerics_of(const Problem& problem);

}  // namespace attest::cudnn
