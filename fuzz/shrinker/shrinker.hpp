#pragma once

#include <functional>

#include "attest/reference/cases/blueprint.hpp"

namespace attest {

// Cuts shapes, features, layouts and inputs from a blueprint for as long as `still_fails` holds, big cuts first.
// It is asked at most `budget` times, never twice about one case, and only about valid ones.
Blueprint shrink(Blueprint failing, const std::function<bool(const Case&)>& still_fails, int budget = 300);

}  // namespace attest
