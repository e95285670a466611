#include "attest/bundles/golden/kernel_trial.hpp"

#include "attest/bundles/golden/bundle.hpp"
#include "bundles/support.hpp"

namespace attest {
namespace {

const CaseEntry kEntry{"case", "case", [] { return LoadedCase{.spec = build_case(small_blueprint())}; }};

std::optional<Numerics> right_kernel(const Problem& /*problem*/, TensorData& data) {
  for (auto& [uid, bytes] : rounded_outputs(make_bundle(kEntry.load(), 1))) data.at(uid) = std::move(bytes);
  return Numerics{.weights = DataType::Float};
}

TEST(KernelTrial, ARightKernelPasses) {
  const KernelTrial trial = try_kernel(kEntry, right_kernel);
  EXPECT_TRUE(trial.failures.empty());
  EXPECT_TRUE(trial.is_judged());
}

TEST(KernelTrial, AWriteToAnInputFailsEvenIfTheKernelThenDeclines) {
  for (const bool declines : {false, true}) {
    const KernelTrial trial = try_kernel(kEntry, [&](const Problem& problem, TensorData& data) {
      write_bits(data.at(problem.layout(Port::V).uid), problem.layout(Port::V).type, 0, 0x1234);
      return declines ? std::nullopt : right_kernel(problem, data);
    });
    EXPECT_EQ(trial.failures, std::vector<std::string>{"stray-write: the input v was written to"});
    EXPECT_TRUE(trial.is_judged());
  }
}

TEST(KernelTrial, ADeclineOrAVacuousBoundIsNoPass) {
  EXPECT_FALSE(try_kernel(kEntry, [](const Problem&, TensorData&) { return std::nullopt; }).is_judged());
  const KernelTrial trial = trial_of({.vacuous = {Port::O}});
  EXPECT_FALSE(trial.is_judged());
  EXPECT_TRUE(contains(trial.unjudged, "o was not judged"));
}

}  // namespace
}  // namespace attest
