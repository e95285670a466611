// The checks that all of AITER's entry points make, and the limits of its launchers' argument types.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <span>

#include "attest/kernels/engine.hpp"

namespace attest::aiter {

using Refusal = std::optional<Decline>;

// Launchers hold sizes in an int.
inline constexpr int64_t kMaxInt = std::numeric_limits<int32_t>::max();

// Features that are not refused as such, though the band and the heads that they lead to may be.
inline constexpr Features kCommonFeatures{Feature::Gqa,     Feature::Causal,      Feature::RightBound,
                                          Feature::Window,  Feature::BottomRight, Feature::ScaleTensor,
                                          Feature::CuSeqLen};

Refusal check_features(const Problem& problem, Features allowed);
Refusal check_type(const Problem& problem, std::span<const Port> ports, DataType type);
Refusal check_sizes(const Problem& problem);
// Each port that the problem has needs contiguous columns. Of its other strides, the launchers keep the low 32 bits.
Refusal check_columns(const Problem& problem, std::span<const Port> ports);
// For a stride that the kernel has no argument for. One that no address depends on always passes.
Refusal check_stride(const Problem& problem, Port port, int axis, int64_t expected);
// For a launcher that has no argument for it. Either neighbouring float may stand for `fixed`.
Refusal check_scale(const Problem& problem, double fixed, std::string_view spelt);
// Each operand has a descale of this type that at least `rows` by `columns` of its elements share.
Refusal check_descales(const Problem& problem, std::span<const Port> operands, DataType type, int64_t rows,
                       int64_t columns);

Decline decline_type(const Problem& problem, Port port, std::string_view expected);
Decline decline_16_bit(const Problem& problem);  // Q is neither bf16 nor fp16
Decline decline_head_size(const Problem& problem);
Decline decline_option(const Options::value_type& option);

}  // namespace attest::aiter
