// Judges a function of the caller's own on one case. It is what the GoogleTest helper does, without GoogleTest.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "attest/bundles/sources/case_source.hpp"
#include "attest/oracles/compare.hpp"

namespace attest {

// Reads the inputs in `data`, writes the outputs to it and says how it rounded. Returns nothing to decline.
using KernelUnderTest = std::function<std::optional<Numerics>(const Problem& problem, TensorData& data)>;

// With neither, the kernel passed.
struct KernelTrial {
  std::vector<std::string> failures;
  std::string unjudged;  // why the case, or one of its outputs, was not judged

  bool is_judged() const { return !failures.empty() || unjudged.empty(); }
};

KernelTrial trial_of(const Comparison& comparison);

// Throws what loading the case or the kernel throws.
KernelTrial try_kernel(const CaseEntry& entry, const KernelUnderTest& kernel);

}  // namespace attest
