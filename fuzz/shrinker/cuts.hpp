// Edits that make a case plainer. The shrinker tries them all; the removal of a trigger tries the smallest that helps.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "attest/reference/cases/blueprint.hpp"
#include "attest/reference/problem.hpp"

namespace attest {

using Cut = std::function<void(Blueprint&)>;

// In each list the bold cuts come first.
std::vector<Cut> input_cuts(const Blueprint& blueprint);
std::vector<Cut> feature_cuts(const Blueprint& blueprint);
std::vector<Cut> layout_cuts(const Blueprint& blueprint);
std::vector<Cut> band_cuts();

void keep_batches(Blueprint& blueprint, int64_t first, int64_t count);
void use_usual_scale(Blueprint& blueprint);

// None if an edit has broken the contract.
std::optional<Problem> resolve_if_valid(Case spec);

}  // namespace attest
