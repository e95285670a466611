#pragma once

#include "attest/reference/cases/blueprint.hpp"
#include "attest/reference/problem.hpp"

namespace attest {

// The inverse of build_case, so that any case can be edited. It keeps the sizes, strides, offsets, pages and data.
// A few graphs have no blueprint, such as one whose tensors of a side are not all ragged; they get the nearest.
Blueprint blueprint_of(const Problem& problem);

// The order of axes that leaves the fewest gaps, and those gaps.
Arrangement arrangement_of(const Problem& problem, Port port);

}  // namespace attest
