#include "attest/bundles/golden/kernel_trial.hpp"

#include <fmt/format.h>

#include "attest/bundles/golden/bundle.hpp"

namespace attest {
namespace {

std::string name_of_input(const Problem& problem, Uid uid) {
  for (const Port port : problem.ports(Role::Input)) {
    if (problem.tensor(port).uid == uid) return std::string(name_of(port));
  }
  return fmt::format("with uid {}", uid);
}

}  // namespace

KernelTrial trial_of(const Comparison& comparison) {
  KernelTrial trial;
  for (const Mismatch& mismatch : comparison.mismatches) {
    trial.failures.push_back(fmt::format("{}: {}", name_of(mismatch.kind), mismatch.summary));
  }
  for (const Port port : comparison.vacuous) {
    trial.unjudged += fmt::format("{}{} was not judged: its bound accepts NaN or all zeros",
                                  trial.unjudged.empty() ? "" : "; ", name_of(port));
  }
  return trial;
}

KernelTrial try_kernel(const CaseEntry& entry, const KernelUnderTest& kernel) {
  LoadedCase loaded = entry.load();
  if (loaded.expected_rejection) return {.unjudged = "the graph is invalid on purpose"};
  Bundle bundle = as_bundle(std::move(loaded), 1);
  const Problem& problem = bundle.problem;
  TensorData inputs = bundle.data;
  for (const Port port : problem.ports(Role::Output)) inputs.erase(problem.layout(port).uid);

  const std::optional<Numerics> numerics = kernel(problem, bundle.data);
  KernelTrial trial = numerics ? trial_of(compare(problem, bundle.expected, *numerics, bundle.data))
                               : KernelTrial{.unjudged = "the kernel declines it"};
  for (const auto& [uid, bytes] : inputs) {
    if (bundle.data.at(uid) == bytes) continue;
    trial.failures.push_back(
        fmt::format("{}: the input {} was written to", name_of(FaultKind::StrayWrite), name_of_input(problem, uid)));
  }
  return trial;
}

}  // namespace attest
