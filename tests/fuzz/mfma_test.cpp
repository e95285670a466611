// The bound against both forms of the executor's MFMA, on whole kernels for gfx942.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <ctime>

#include "attest/fuzz/generator/generator.hpp"
#include "attest/fuzz/runner/runner.hpp"
#include "attest/oracles/compare.hpp"
#include "attest/reference/support/error.hpp"

namespace attest {
namespace {

// Beside subnormals, the large number of each eight hides the others from the matrix unit.
const Recipe kUneven{.kind = Recipe::Kind::Values, .values = {60000, 1.9, 1.9, 1.9, 1.9, 1.9, 1.9, 1.9}};
const Recipe kSubnormal = Recipe::fixed(0x1p-24);

void open_or_skip(std::optional<Runner>& runner, const std::string& engine, bool exact) {
  if (engine == "aiter" && std::getenv("AITER_ASM_DIR") == nullptr) GTEST_SKIP() << "AITER_ASM_DIR is not set";
  try {
    runner.emplace(Target{.engine = engine, .exact_mfma = exact});
  } catch (const Unsupported& missing) {
    GTEST_SKIP() << missing.what();
  }
}

struct Family {
  std::string name;
  std::string engine;
  std::string kernel_pattern;
  int cases;  // times ATTEST_SOAK, if it is set

  friend std::ostream& operator<<(std::ostream& out, const Family& family) { return out << family.name; }
};

class MfmaForms : public testing::TestWithParam<Family> {};

// A drawn case may meet one of AITER's faults, but then it does so in both forms.
TEST_P(MfmaForms, KeepTheSameCasesWithinTheBound) {
  constexpr int64_t kMostPairs = 1 << 21;
  std::optional<Runner> runner;
  open_or_skip(runner, GetParam().engine, false);
  if (IsSkipped()) return;
  const Engine& engine = runner->engine();
  const Generator generator(engine, {.seed = 1, .kernel_pattern = GetParam().kernel_pattern});
  const char* soak = std::getenv("ATTEST_SOAK");
  const int cases = GetParam().cases * (soak != nullptr ? std::stoi(soak) : 1);
  struct Form {
    std::unique_ptr<Device> device;
    TensorData data;
    double ratio = 0;
    double worst_ratio = 0;
    double seconds = 0;
  };
  Form fast{open_device("cpu", "gfx942")};
  Form exact{open_device("cpu", "gfx942", {.exact_mfma = true})};
  int within = 0;
  int differing = 0;
  for (int index = 0, run = 0; run < cases; ++index) {
    const Blueprint blueprint = generator.draw(index).blueprint;
    if (blueprint.batches * blueprint.q_heads * blueprint.max_queries * blueprint.max_keys > kMostPairs) continue;
    const Problem problem = resolve(build_case(blueprint));
    const Routing routing = engine.route(problem);
    if (!std::holds_alternative<Route>(routing)) continue;
    ++run;
    // NaN in unused bytes would leak into most outputs of the paged kernels.
    TensorData inputs = materialize(problem, {}, 1, UnusedBytes::Zero);
    if (problem.is_backward()) derive_forward_results(problem, inputs);
    const Expected expected = fast_oracle(problem, inputs);
    for (Form* form : {&fast, &exact}) {
      form->data = inputs;
      const std::clock_t start = std::clock();
      engine.execute(problem, form->data, {}, *form->device, {});
      form->seconds += static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
      form->ratio = compare(problem, expected, std::get<Route>(routing).numerics, form->data).worst_ratio;
    }
    EXPECT_EQ(fast.ratio <= 1, exact.ratio <= 1) << "case " << index << ": " << fast.ratio << " and " << exact.ratio;
    if (fast.ratio > 1) continue;
    ++within;
    differing += fast.data != exact.data ? 1 : 0;
    for (Form* form : {&fast, &exact}) form->worst_ratio = std::max(form->worst_ratio, form->ratio);
  }
  fmt::print(
      "{} cases, {} within the bound, {} of them with other bits; fast {:.4f} in {:.1f} s, exact {:.4f} in {:.1f} s\n",
      cases, within, differing, fast.worst_ratio, fast.seconds, exact.worst_ratio, exact.seconds);
  EXPECT_GT(within, GetParam().engine == "builtin" ? cases - 1 : cases / 2);
  if (GetParam().name != "fp8") EXPECT_GT(differing, 0);  // most sums of 8-bit products are exact in both forms
}

INSTANTIATE_TEST_SUITE_P(, MfmaForms,
                         testing::Values(Family{"builtin", "builtin", "f16|fp16", 40},
                                         Family{"forward", "aiter", "fwd_.*bf16", 20},
                                         Family{"fp8", "aiter", "fwd_.*fp8", 20},
                                         Family{"backward", "aiter", "bwd_", 20}, Family{"paged", "aiter", "/pa_", 20}),
                         testing::PrintToStringParamName());

// Its parameter says whether the form is the exact one.
class Mfma : public testing::TestWithParam<bool> {
 protected:
  // The largest share of its bound that any value uses.
  double worst_ratio(const Blueprint& blueprint) {
    const Outcome outcome = runner_->run(build_case(blueprint), {.explain = false});
    // With one key dV is dO, and no bound tells the smallest subnormal from 0.
    EXPECT_TRUE(is_judged(outcome.verdict) || outcome.checked.vacuous == std::vector{Port::DV}) << outcome.reason;
    return outcome.worst_ratio;
  }

  std::optional<Runner> runner_;
};

class MfmaOnBuiltin : public Mfma {
  void SetUp() override { open_or_skip(runner_, "builtin", GetParam()); }
};

class MfmaOnAiter : public Mfma {
  void SetUp() override { open_or_skip(runner_, "aiter", GetParam()); }
};

Blueprint fp16_backward(int64_t queries) {
  Blueprint blueprint{.features = {Feature::Backward}, .type = DataType::Half, .max_queries = queries};
  blueprint.attributes.scale = 1 / std::sqrt(128.0F);
  return blueprint;
}

TEST_P(MfmaOnBuiltin, TheBoundPaysForScoresAlignedToSubnormals) {
  for (const auto& [q, k] : {std::pair{kSubnormal, kUneven}, {kUneven, kSubnormal}}) {
    Blueprint blueprint{.features = {Feature::Stats}, .type = DataType::Half, .recipes = {{Port::Q, q}, {Port::K, k}}};
    blueprint.attributes.scale = 1024;
    blueprint.recipes[Port::V] = Recipe::fixed(1);
    const double ratio = worst_ratio(blueprint);
    EXPECT_LT(ratio, 1);
    EXPECT_EQ(ratio > 0.05, GetParam()) << ratio;
  }
}

TEST_P(MfmaOnAiter, TheBoundPaysForGradientsAlignedToSubnormals) {
  for (const auto& [d_o, v] : {std::pair{kSubnormal, kUneven}, {kUneven, kSubnormal}}) {
    Blueprint blueprint = fp16_backward(1);
    blueprint.recipes = {{Port::DO, d_o}, {Port::V, v}};
    EXPECT_LT(worst_ratio(blueprint), 1);
  }
}

// hipDNN's DEF-03. With one key every weight is 1, up to the rounding of its score and Stats in fp32. The kernel
// truncates to fp16, so a weight just below 1 loses 2^-11, and one just above loses nothing.
TEST_P(MfmaOnAiter, TruncatedWeightsExplainTheErrorOfDvWithOneKey) {
  constexpr int64_t kQueries = 512;
  const Problem problem = resolve(build_case(fp16_backward(kQueries)));
  const Numerics numerics = std::get<Route>(runner_->engine().route(problem)).numerics;
  const auto device = open_device("cpu", "gfx942", {.exact_mfma = GetParam()});
  struct Error {
    double ulps = 0;  // the most in any element of dV
    double ratio = 0;
  };
  // `nudge` gives what to add to a row's Stats, from the first element of its dO.
  const auto error_with = [&](const auto& nudge) {
    TensorData data = materialize(problem);
    derive_forward_results(problem, data);
    const Layout& stats = problem.layout(Port::Stats);
    for (int64_t row = 0; row < kQueries; ++row) {
      const double value = read_element(problem, data, Port::Stats, {0, 0, row, 0}) +
                           nudge(read_element(problem, data, Port::DO, {0, 0, row, 0}));
      write_row(stats, data.at(stats.uid), 0, 0, row, {&value, 1});
    }
    Expected expected = fast_oracle(problem, data);
    runner_->engine().execute(problem, data, {}, *device, {});
    std::erase_if(expected.outputs, [](const auto& output) { return output.first != Port::DV; });
    Error error{.ratio = compare(problem, expected, numerics, data).worst_ratio};
    for (int64_t x = 0; x < problem.v_dim; ++x) {
      const double exact = expected.outputs.at(Port::DV).values[x];
      const double ulp = std::ldexp(1, std::ilogb(exact) - 10);
      error.ulps = std::max(error.ulps, std::abs(read_element(problem, data, Port::DV, {0, 0, 0, x}) - exact) / ulp);
    }
    return error;
  };
  constexpr double kNudge = 0x1p-20;

  const Error as_given = error_with([](double) { return 0; });
  EXPECT_GT(as_given.ulps, 4);
  EXPECT_LT(as_given.ratio, 0.15);

  // With no weight below 1, only the truncation of dV itself is left.
  EXPECT_LT(error_with([](double) { return -kNudge; }).ulps, 1.01);

  // The same roundings reach a quarter of the bound when they line up with dO, so it cannot be much tighter.
  const Error lined_up = error_with([](double d_o) { return d_o > 0 ? kNudge : -kNudge; });
  EXPECT_GT(lined_up.ratio, 0.2);
  EXPECT_LT(lined_up.ratio, 1);
}

std::string name_of_form(const testing::TestParamInfo<bool>& each) { return std::string(mfma_name(each.param)); }

INSTANTIATE_TEST_SUITE_P(, MfmaOnBuiltin, testing::Bool(), name_of_form);
INSTANTIATE_TEST_SUITE_P(, MfmaOnAiter, testing::Bool(), name_of_form);

}  // namespace
}  // namespace attest
