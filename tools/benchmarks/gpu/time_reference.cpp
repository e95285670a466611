// Times the reference on a GPU, for compare.py. Prints one JSON object.
//
//   attest_time_reference hip|cuda forward|backward unmasked|causal BATCHES HEADS LENGTH HEAD_SIZE RUNS
#include <fmt/format.h>

#include <cmath>
#include <thread>

#include "attest/fuzz/runner/gpu_oracle.hpp"
#include "attest/kernels/gpu/gpu_device.hpp"
#include "attest/reference/cases/blueprint.hpp"

namespace attest {
namespace {

Problem problem_for(std::span<const std::string> words) {
  Blueprint blueprint{.features = {words[1] == "backward" ? Feature::Backward : Feature::Stats}};
  if (words[2] == "causal") blueprint.attributes.right_bound = 0;
  blueprint.batches = std::stoll(words[3]);
  blueprint.q_heads = blueprint.k_heads = blueprint.v_heads = std::stoll(words[4]);
  blueprint.max_queries = blueprint.max_keys = std::stoll(words[5]);
  blueprint.qk_dim = blueprint.v_dim = std::stoll(words[6]);
  blueprint.attributes.scale = 1 / std::sqrt(static_cast<float>(blueprint.qk_dim));
  for (const Port port : {Port::Q, Port::K, Port::V}) blueprint.recipes[port] = Recipe::bell(1);
  return resolve(build_case(blueprint));
}

void measure(std::span<const std::string> words) {
  gpu::GpuDevice device(words[0]);
  const auto engine = open_engine("reference", device.arch());
  const Problem problem = problem_for(words);
  TensorData data = materialize(problem, {}, static_cast<int>(std::thread::hardware_concurrency()));
  if (problem.is_backward()) GpuOracle(*engine, device, 1).derive_forward_results(problem, data);

  // The GPU idles while buffers travel, so each run repeats the launches, as a peer's timing loop does.
  const int repeats = std::stoi(words[7]);
  Plan plan = engine->plan(problem, &data, {});
  const auto run = [&] {
    for (const Diagnostic& diagnostic : run_plan(problem, data, plan, device, {}).diagnostics) {
      throw std::runtime_error(diagnostic.message);
    }
  };
  const std::vector<Launch> once = plan.launches;
  if (repeats > 1) run();
  for (int repeat = 1; repeat < repeats; ++repeat) plan.launches.insert(plan.launches.end(), once.begin(), once.end());
  run();
  fmt::print("{{\"seconds\": {}, \"bytes\": {}}}\n", device.usage().kernel_seconds / repeats, device.usage().bytes);
}

}  // namespace
}  // namespace attest

int main(int argc, char** argv) {
  try {
    if (argc != 9) throw std::invalid_argument("usage: DEVICE PASS MASK BATCHES HEADS LENGTH HEAD_SIZE RUNS");
    attest::measure(std::vector<std::string>(argv + 1, argv + argc));
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "attest_time_reference: {}\n", error.what());
    return 1;
  }
}
