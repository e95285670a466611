#include "peer_rules.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "attest/reference/cases/blueprint.hpp"

namespace attest::benchmarks {
namespace {

// Ordinary graphs: packed tensors, no empty sequence, no gap.
std::vector<Blueprint> usual_graphs() {
  using enum Feature;
  constexpr Diagonal kBottomRight = Diagonal::BottomRight;
  const std::vector<Attributes> bands{
      {},
      {.right_bound = 0},
      {.diagonal_alignment = kBottomRight, .right_bound = 0},
      {.diagonal_alignment = kBottomRight, .left_bound = 100, .right_bound = 16},
  };
  const std::vector<Blueprint> shapes{
      {.max_queries = 256, .max_keys = 256},
      {.type = DataType::Half, .max_queries = 113, .max_keys = 203, .qk_dim = 64, .v_dim = 64},
      {.max_queries = 203, .max_keys = 113},
      {.max_queries = 32, .max_keys = 2048, .qk_dim = 64, .v_dim = 64},
      {.max_queries = 1, .max_keys = 8192},
      {.features = {Padded}, .max_queries = 128, .max_keys = 217, .queries = {128, 97}, .keys = {150, 217}},
      {.features = {RaggedQ, RaggedKv}, .max_queries = 128, .max_keys = 217, .queries = {97, 128}, .keys = {150, 217}},
      {.features = {Paged},
       .max_queries = 4,
       .max_keys = 512,
       .keys = {339, 512},
       .k_paging = Paging{.shuffled = true},
       .v_paging = Paging{.shuffled = true}},
      {.features = {Bias, Sink}, .max_queries = 128, .max_keys = 128, .qk_dim = 64, .v_dim = 64},
  };
  std::vector<Blueprint> graphs;
  for (Blueprint graph : shapes) {
    graph.features.set(Stats);
    graph.batches = 2;
    graph.q_heads = 4;
    graph.k_heads = graph.v_heads = 2;
    for (const Attributes& band : bands) {
      graph.attributes = band;
      graph.attributes.scale = 1 / std::sqrt(static_cast<float>(graph.qk_dim));
      graph.seed = graphs.size();
      graphs.push_back(graph);
    }
  }
  graphs.push_back(graphs.front());
  graphs.back().attributes.scale.reset();
  return graphs;
}

using Matrix = std::vector<std::vector<double>>;

Matrix read_head(const Problem& problem, const TensorData& data, Port port, int64_t batch, int64_t head) {
  const Layout& layout = problem.layout(port);
  Matrix rows(layout.live_rows(batch), std::vector<double>(layout.shape[3]));
  for (size_t row = 0; row < rows.size(); ++row) read_row(layout, data.at(layout.uid), batch, head, row, rows[row]);
  return rows;
}

// Attention as a framework computes it op by op: the result of each op is rounded to the inputs' type.
class PlainHead {
 public:
  PlainHead(const Problem& problem, const TensorData& data, int64_t batch, int64_t head)
      : problem_(problem),
        data_(data),
        batch_(batch),
        head_(head),
        queries_(read_head(problem, data, Port::Q, batch, head)),
        keys_(read_head(problem, data, Port::K, batch, problem.k_head_of(head))),
        values_(read_head(problem, data, Port::V, batch, problem.v_head_of(head))) {
    for (std::vector<double>& key : keys_) {
      for (double& element : key) element = narrow(element * problem.scale);
    }
  }

  std::vector<double> output_row(int64_t query) const {
    const KeyRange visible = problem_.visible_keys(batch_, query);
    std::vector<double> weights;
    for (int64_t key = visible.begin; key < visible.end; ++key) weights.push_back(std::exp(score(query, key)));
    const double sink = problem_.has(Port::Sink) ? std::exp(input(Port::Sink, {0, head_, 0, 0})) : 0;
    const double sum = std::accumulate(weights.begin(), weights.end(), sink);

    std::vector<double> row(problem_.v_dim);
    for (int64_t key = visible.begin; key < visible.end; ++key) {
      const double weight = narrow(weights[key - visible.begin] / sum);
      for (size_t column = 0; column < row.size(); ++column) row[column] += weight * values_[key][column];
    }
    for (double& element : row) element = narrow(element);
    return row;
  }

 private:
  double narrow(double value) const { return round_to(problem_.layout(Port::Q).type, value); }
  double input(Port port, const Index4& at) const { return read_element(problem_, data_, port, at); }

  double score(int64_t query, int64_t key) const {
    const double product =
        narrow(std::inner_product(keys_[key].begin(), keys_[key].end(), queries_[query].begin(), 0.0));
    return problem_.has(Port::Bias) ? narrow(product + input(Port::Bias, {batch_, head_, query, key})) : product;
  }

  const Problem& problem_;
  const TensorData& data_;
  int64_t batch_;
  int64_t head_;
  Matrix queries_;
  Matrix keys_;
  Matrix values_;
};

// Both peers compare with a reference that was rounded to the output's type.
Expected rounded_reference(const Problem& problem, const TensorData& inputs) {
  Expected expected = fast_oracle(problem, inputs, {.error_terms = false});
  for (auto& [port, tensor] : expected.outputs) {
    for (double& value : tensor.values) value = round_to(problem.layout(port).type, value);
  }
  return expected;
}

double plain_error_of(const Problem& problem, const TensorData& inputs, const ExpectedTensor& reference) {
  const RowFinder finder(reference);
  double worst = 0;
  for (int64_t batch = 0; batch < problem.batches; ++batch) {
    for (int64_t head = 0; head < problem.q_heads; ++head) {
      const PlainHead plain(problem, inputs, batch, head);
      for (int64_t query = 0; query < problem.queries[batch]; ++query) {
        const std::vector<double> row = plain.output_row(query);
        const auto wanted = reference.row(finder.position_of(batch, head, query));
        for (size_t x = 0; x < row.size(); ++x) worst = std::max(worst, std::abs(row[x] - wanted[x]));
      }
    }
  }
  return worst;
}

// Whether |actual - reference| <= absolute + relative * |reference| everywhere. NaN is never close.
bool all_close(const Layout& layout, const TensorData& results, const ExpectedTensor& reference, double absolute,
               double relative) {
  bool close = true;
  std::vector<double> actual(reference.columns);
  reference.for_each_row([&](int64_t position, int64_t batch, int64_t head, int64_t row) {
    read_row(layout, results.at(layout.uid), batch, head, row, actual);
    const auto is_close = [&](double got, double wanted) {
      return std::isinf(wanted) ? got == wanted : std::abs(got - wanted) <= absolute + relative * std::abs(wanted);
    };
    close = close && std::equal(actual.begin(), actual.end(), reference.row(position).begin(), is_close);
  });
  return close;
}

}  // namespace

PeerSuite::PeerSuite(PeerRule rule) : rule_(rule) {
  for (Blueprint& graph : usual_graphs()) {
    for (const Port port : {Port::Q, Port::K, Port::V, Port::Bias, Port::Sink}) {
      graph.recipes[port] = rule == PeerRule::HipDnn ? Recipe::uniform(-1, 1) : Recipe::bell(1);
    }
    Test& test = tests_.emplace_back(Test{resolve(build_case(graph))});
    test.inputs = materialize(test.problem, {}, 1, UnusedBytes::Zero);
    test.expected = rounded_reference(test.problem, test.inputs);
    if (rule == PeerRule::FlashAttention) {
      test.plain_error = plain_error_of(test.problem, test.inputs, test.expected.outputs.at(Port::O));
    }
  }
}

bool PeerSuite::accepts(const Test& test, const TensorData& results) const {
  const auto close = [&](Port port, double absolute, double relative) {
    return all_close(test.problem.layout(port), results, test.expected.outputs.at(port), absolute, relative);
  };
  if (rule_ == PeerRule::FlashAttention) return close(Port::O, 2 * test.plain_error, 0);
  return close(Port::O, 0.01, 0.01) && close(Port::Stats, 1e-5, 1e-5);
}

Catch PeerSuite::run(const Engine& engine, Device& device) const {
  Catch best = Catch::Missed;
  for (const Test& test : tests_) {
    TensorData data = test.inputs;
    const RunReport report = engine.execute(test.problem, data, {}, device, {});
    const auto failure = std::find_if(report.diagnostics.begin(), report.diagnostics.end(),
                                      [](const Diagnostic& seen) { return seen.verdict == Verdict::Fail; });
    if (failure == report.diagnostics.end()) {
      if (!accepts(test, data)) return Catch::Caught;
    } else if (failure->kind == FaultKind::Crash || failure->kind == FaultKind::Hang) {
      return Catch::Caught;
    } else {
      best = Catch::ByChance;
    }
  }
  return best;
}

}  // namespace attest::benchmarks
