#pragma once

#include <functional>

#include "attest/reference/problem.hpp"

namespace attest {

// Cuts shapes, features, layouts and inputs from any case for as long as `still_fails` holds, big cuts first.
// It is asked at most `budget` times, never twice about one case, and only about valid ones.
Case shrink(const Problem& failing, const std::function<bool(const Problem&)>& still_fails, int budget = 300);

}  // namespace attest
