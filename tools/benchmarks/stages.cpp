// Times one stage of a check on a bf16 1x8xLENGTHx128 graph, after a warm-up, and prints the seconds:
//   attest_stages values|bounds    THREADS open|causal|window|backward LENGTH
//   attest_stages execute|sanitize THREADS open|causal|window|backward LENGTH ENGINE ARCH
#include <fmt/format.h>

#include <functional>
#include <string>
#include <vector>

#include "attest/kernels/engine.hpp"
#include "attest/oracles/oracle.hpp"
#include "attest/reference/cases/blueprint.hpp"
#include "attest/reference/support/stopwatch.hpp"

namespace attest {
namespace {

Problem problem_for(const std::string& graph, int64_t length) {
  Blueprint blueprint{.q_heads = 8, .k_heads = 8, .v_heads = 8, .max_queries = length, .max_keys = length};
  blueprint.features.set(Feature::Backward, graph == "backward");
  blueprint.attributes.scale = 0.088F;
  if (graph == "causal" || graph == "window") blueprint.attributes.right_bound = 0;
  if (graph == "window") blueprint.attributes.left_bound = 256;
  for (const Port port : {Port::Q, Port::K, Port::V}) blueprint.recipes[port] = Recipe::bell(1);
  return resolve(build_case(blueprint));
}

double second_run(const std::function<void()>& work) {
  work();
  const Stopwatch clock;
  work();
  return clock.seconds();
}

double time_stage(const std::vector<std::string>& arguments) {
  const std::string& stage = arguments.at(0);
  const int threads = std::stoi(arguments.at(1));
  const Problem problem = problem_for(arguments.at(2), std::stoll(arguments.at(3)));
  TensorData data = materialize(problem, {}, threads);
  if (problem.is_backward()) derive_forward_results(problem, data, {.threads = threads});
  if (stage == "values" || stage == "bounds") {
    return second_run([&] { fast_oracle(problem, data, {.threads = threads, .error_terms = stage == "bounds"}); });
  }

  const auto engine = open_engine(arguments.at(4), arguments.at(5));
  const auto device = open_device("cpu", arguments.at(5));
  return second_run([&] {
    const RunReport report =
        engine->execute(problem, data, {}, *device, {.threads = threads, .sanitize = stage == "sanitize"});
    for (const Diagnostic& diagnostic : report.diagnostics) {
      if (diagnostic.verdict != Verdict::Hazard) throw std::runtime_error("the run stopped: " + diagnostic.message);
    }
  });
}

}  // namespace
}  // namespace attest

int main(int argc, char** argv) {
  try {
    fmt::print("{}\n", attest::time_stage({argv + 1, argv + argc}));
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "attest_stages: {}\n", error.what());
    return 1;
  }
}
