// Judges a plain attention loop on the cases below the first argument. With a second one, the loop drops a key.
#include <attest/bundles/gtest.hpp>
#include <attest/reference/feature.hpp>
#include <cmath>

namespace {

using attest::Port;

void attend(const attest::Problem& problem, attest::TensorData& data, int64_t batch, int64_t head, int64_t query,
            int64_t dropped) {
  const auto element = [&](Port port, int64_t in_head, int64_t row, int64_t column) {
    return attest::read_element(problem, data, port, {batch, in_head, row, column});
  };
  const attest::KeyRange keys = problem.visible_keys(batch, query);
  std::vector<double> output(problem.v_dim);
  double total = 0;
  for (int64_t key = keys.begin; key < keys.end - dropped; ++key) {
    double score = 0;
    for (int64_t x = 0; x < problem.qk_dim; ++x) {
      score += element(Port::Q, head, query, x) * element(Port::K, problem.k_head_of(head), key, x);
    }
    const double weight = std::exp(problem.scale * score);
    total += weight;
    for (int64_t x = 0; x < problem.v_dim; ++x) output[x] += weight * element(Port::V, problem.v_head_of(head), key, x);
  }
  for (double& value : output) value = total > 0 ? value / total : 0;
  const attest::Layout& layout = problem.layout(Port::O);
  attest::write_row(layout, data.at(layout.uid), batch, head, query, output);
}

}  // namespace

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  const auto kernel = [&](const attest::Problem& problem, attest::TensorData& data) -> std::optional<attest::Numerics> {
    using enum attest::Feature;
    if (!attest::features_of(problem).without({Gqa, Causal, RightBound, Window, BottomRight}).empty())
      return std::nullopt;
    for (int64_t batch = 0; batch < problem.batches; ++batch) {
      for (int64_t head = 0; head < problem.q_heads; ++head) {
        for (int64_t query = 0; query < problem.max_queries; ++query)
          attend(problem, data, batch, head, query, argc - 2);
      }
    }
    return attest::Numerics{};
  };
  attest::register_bundle_tests("MyKernel", {argv[1]}, kernel);
  return RUN_ALL_TESTS();
}
