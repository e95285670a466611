// Changes a case as little as possible so that a condition no longer holds.
#pragma once

#include <functional>
#include <optional>

#include "attest/fuzz/triage/condition.hpp"
#include "attest/kernels/engine.hpp"

namespace attest {

using Admission = std::function<bool(const Problem&)>;

// Removes the first term that can be removed from a case that `admits` accepts. Nothing is run.
std::optional<Problem> without(const Condition& condition, const Problem& problem, const std::string& arch,
                               const Admission& admits);

// Accepts the cases that the engine sends to the same kernels, by name; with none, all that it does not decline.
// `engine` must outlive it.
Admission keeping_kernels(const Engine& engine, std::vector<RoutedKernel> kernels);

}  // namespace attest
