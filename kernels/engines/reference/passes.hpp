// The launches of the forward and the backward pass.
#pragma once

#include "attest/kernels/engines/reference/planner.hpp"

namespace attest::reference {

inline constexpr int64_t kBlockStep = 64;  // a whole number of tiles on every architecture

// The edge of the largest block of scores whose workspace stays within its budget.
int64_t largest_block(const Problem& problem);

void plan_forward(Planner& planner);
void plan_backward(Planner& planner, int64_t block_edge);

}  // namespace attest::reference
