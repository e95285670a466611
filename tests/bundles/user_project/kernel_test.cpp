// A plain fp32 kernel on the host, run over golden bundles. Yours would copy the buffers to a GPU and back.
#include <cmath>
#include <numeric>

#include "attest/bundles/gtest.hpp"
#include "attest/reference/feature.hpp"

namespace {

using namespace attest;

void attend(const Problem& problem, TensorData& data, int64_t batch, int64_t head, int64_t query) {
  const auto read = [&](Port port, int64_t port_head, int64_t row) {
    const Layout& layout = problem.layout(port);
    std::vector<double> values(layout.shape[3]);
    read_row(layout, data.at(layout.uid), batch, port_head, row, values);
    return std::vector<float>(values.begin(), values.end());
  };
  const KeyRange keys = query < problem.queries[batch] ? problem.visible_keys(batch, query) : KeyRange();
  std::vector<float> scores;
  for (int64_t key = keys.begin; key < keys.end; ++key) {
    const std::vector<float> q = read(Port::Q, head, query);
    const std::vector<float> k = read(Port::K, problem.k_head_of(head), key);
    scores.push_back(static_cast<float>(problem.scale) * std::inner_product(q.begin(), q.end(), k.begin(), 0.0F));
  }
  const float top = scores.empty() ? 0 : *std::max_element(scores.begin(), scores.end());
  float total = 0;
  std::vector<float> sums(problem.v_dim);
  for (int64_t key = keys.begin; key < keys.end; ++key) {
    const float weight = std::exp(scores[key - keys.begin] - top);
    const std::vector<float> v = read(Port::V, problem.v_head_of(head), key);
    for (int64_t x = 0; x < problem.v_dim; ++x) sums[x] += weight * v[x];
    total += weight;
  }
  std::vector<double> output(problem.v_dim);
  for (int64_t x = 0; x < problem.v_dim && total > 0; ++x) output[x] = sums[x] / total;
  write_row(problem.layout(Port::O), data.at(problem.layout(Port::O).uid), batch, head, query, output);
}

std::optional<Numerics> my_kernel(const Problem& problem, TensorData& data) {
  using enum Feature;
  const Features supported{Padded, RaggedQ, RaggedKv, Paged, Gqa, Causal, Window, BottomRight};
  if (!features_of(problem).without(supported).empty()) return std::nullopt;
  for (const RowRange& rows : judged_rows(problem, Port::O)) {
    for (int64_t query = rows.begin; query < rows.end; ++query) attend(problem, data, rows.batch, rows.head, query);
  }
  return Numerics{.accumulator = DataType::Float, .weights = DataType::Float};
}

const size_t kTests = register_bundle_tests(
    "MyKernel", {"tests/bundles/frozen/forward.h5", "bundles/golden/quick.json#fwd_paged"}, my_kernel);

}  // namespace
