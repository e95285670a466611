// The layouts in which fmha_v4's kernels read operands of 4 and 6 bits, and the descales of their blocks.
#pragma once

#include "attest/kernels/engines/aiter/arguments.hpp"
#include "attest/reference/tensor_data.hpp"

namespace attest::aiter {

inline constexpr int64_t kV4HeadSize = 128;
inline constexpr int64_t kMxBlock = 32;

// The tables' scale modes.
enum class Scaling { PerTensor = 1, PerChannel = 4, PerBlock = 5 };

struct ScaledOperand {
  Operand values;
  Operand descales;
};

// What AITER's quantisers would leave for this operand, padding included. Operands of 8 bits stay where they are.
ScaledOperand add_scaled_operand(Plan& plan, const Problem& problem, Port port, Scaling scaling, const TensorData* data,
                                 const Sample& sample);

}  // namespace attest::aiter
