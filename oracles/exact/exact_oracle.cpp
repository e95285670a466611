// The contract's formulas, one row at a time, in 113-bit arithmetic. Nothing here is meant to be fast.
#include <boost/multiprecision/cpp_bin_float.hpp>
#include <cmath>

#include "attest/oracles/exact/graph_reader.hpp"
#include "attest/oracles/oracle.hpp"
#include "attest/reference/support/parallel.hpp"

namespace attest {
namespace {

using exact::GraphReader;
using Real = boost::multiprecision::cpp_bin_float_quad;

struct Row {
  int64_t batch;
  int64_t head;
  int64_t query;
};

// A key whose score is not -inf.
struct VisibleKey {
  int64_t key;
  Real score;
  Real softcap_slope;  // the derivative of the softcap; 1 without one
  double kept;         // dropout's M
};

Real scale_of(const GraphReader& graph) { return graph.element_or(Port::Scale, graph.attributes().scale.value_or(1)); }

// Rule 13.
Real dropout_scale(const GraphReader& graph) {
  if (graph.has(Port::DropoutMask)) return graph.element_or(Port::DropoutScale, 1);
  return 1 / (1 - Real(graph.seeded_dropout_probability()));
}

// Rule 10.
Real alibi_slope(int64_t head, int64_t heads) {
  int64_t n = 1;
  while (2 * n <= heads) n *= 2;
  return exp(log(Real(2)) * (head < n ? Real(-8 * (head + 1)) / n : Real(-4 * (2 * (head - n) + 1)) / n));
}

Real descaled(const GraphReader& graph, Port port, const Index4& at) {
  const Real stored = graph.element(port, at);
  const bool is_operand = port == Port::Q || port == Port::K || port == Port::V;
  const double descale = is_operand ? graph.descale(port, at) : 1;
  return descale == 1 ? stored : stored * descale;
}

// The dot product of a row of Q or dO with a row of K, V or O.
Real dot(const GraphReader& graph, Port left, const Row& row, Port right, int64_t right_row) {
  const int64_t right_head = graph.head_of(right, row.head);
  Real sum = 0;
  for (int64_t x = 0; x < graph.extent(left, 3); ++x) {
    sum += descaled(graph, left, {row.batch, row.head, row.query, x}) *
           descaled(graph, right, {row.batch, right_head, right_row, x});
  }
  return sum;
}

// Rule 1 up to the masks.
std::vector<VisibleKey> visible_keys(const GraphReader& graph, const Row& row) {
  const Attributes& attributes = graph.attributes();
  const Real scale = scale_of(graph);
  const Real slope = attributes.alibi_mask ? alibi_slope(row.head, graph.extent(Port::Q, 1)) : 0;
  std::vector<VisibleKey> visible;
  for (int64_t key = 0; key < graph.keys(row.batch); ++key) {
    const Index4 at{row.batch, row.head, row.query, key};
    if (!graph.is_visible(at)) continue;
    const double bias = graph.element_or(Port::Bias, 0, at);
    if (bias == -INFINITY) continue;
    Real score = scale * dot(graph, Port::Q, row, Port::K, key);
    Real softcap_slope = 1;
    if (attributes.softcap) {
      const Real tangent = 1 - 2 / (exp(2 * score / *attributes.softcap) + 1);
      score = *attributes.softcap * tangent;
      softcap_slope = 1 - tangent * tangent;
    }
    visible.push_back({key, score + bias + slope * (key - row.query), softcap_slope, graph.dropout_mask(at)});
  }
  return visible;
}

// Writes results where the caller asked for them.
class Results {
 public:
  explicit Results(Expected& expected) : expected_(expected) {
    for (const auto& [port, tensor] : expected.outputs) finders_.emplace(port, RowFinder(tensor));
  }

  bool wants(Port port) const { return finders_.contains(port); }
  int64_t position(Port port, const Index4& at) const {
    return finders_.at(port).position_of(at[0], at[1], at[2]) * expected_.outputs.at(port).columns + at[3];
  }
  void set(Port port, const Index4& at, const Real& value) const {
    if (wants(port)) expected_.outputs.at(port).values[position(port, at)] = static_cast<double>(value);
  }
  void fill(Port port, double value) const {
    if (wants(port)) expected_.outputs.at(port).values.assign(expected_.outputs.at(port).values.size(), value);
  }

 private:
  Expected& expected_;
  std::map<Port, RowFinder> finders_;
};

struct Amax {
  Real of_e = 0;
  Real of_o = 0;
};

// Rules 7, 8, 11, 13 and 14, for a live row.
Amax forward_row(const GraphReader& graph, const Row& row, const Results& results) {
  const auto [batch, head, query] = row;
  const std::vector<VisibleKey> visible = visible_keys(graph, row);
  const double sink = graph.element_or(Port::Sink, -INFINITY, {0, head, 0, 0});
  if (visible.empty() && sink == -INFINITY) return {};

  Real max = sink;
  for (const VisibleKey& key : visible) max = std::max(max, key.score);
  Real sum = sink == -INFINITY ? 0 : exp(sink - max);
  Amax amax;
  std::vector<Real> weights;
  for (const VisibleKey& key : visible) {
    Real e = exp(key.score - max);
    sum += e;
    amax.of_e = std::max(amax.of_e, e);
    if (graph.has(Port::ScaleS)) {
      e = round_to(graph.type(Port::Q), static_cast<double>(e * graph.element(Port::ScaleS, {})));
      e *= graph.element(Port::DescaleS, {});
    }
    weights.push_back(e * key.kept);
    results.set(Port::RngDump, {batch, head, query, key.key}, key.kept);
  }
  results.set(Port::Max, {batch, head, query, 0}, max);
  results.set(Port::SumExp, {batch, head, query, 0}, sum);
  results.set(Port::Stats, {batch, head, query, 0}, max + log(sum));

  const int64_t v_head = graph.head_of(Port::V, head);
  const Real factor = dropout_scale(graph) / sum;
  for (int64_t x = 0; x < graph.extent(Port::V, 3); ++x) {
    Real o = 0;
    for (size_t j = 0; j < visible.size(); ++j) {
      o += weights[j] * descaled(graph, Port::V, {batch, v_head, visible[j].key, x});
    }
    o *= factor;
    amax.of_o = std::max(amax.of_o, abs(o));
    results.set(Port::O, {batch, head, query, x}, o * graph.element_or(Port::ScaleO, 1));
  }
  return amax;
}

void forward(const GraphReader& graph, const std::vector<Row>& rows, int threads, const Results& results) {
  results.fill(Port::Stats, -INFINITY);
  results.fill(Port::Max, -INFINITY);
  std::vector<Amax> of_rows(rows.size());
  run_tasks(std::ssize(rows), threads,
            [&] { return [&](int64_t index) { of_rows[index] = forward_row(graph, rows[index], results); }; });
  Amax amax;
  for (const Amax& row : of_rows) amax = {std::max(amax.of_e, row.of_e), std::max(amax.of_o, row.of_o)};
  results.set(Port::AmaxS, {}, amax.of_e);
  results.set(Port::AmaxO, {}, amax.of_o);
}

// Sums that stay in 113 bits until the last row has added to them.
class Gradients {
 public:
  Gradients(const GraphReader& graph, const Results& results) : graph_(graph), results_(results) {}

  void add(Port port, Index4 at, const Real& value) {
    if (!results_.wants(port)) return;
    if (port == Port::DBias || port == Port::DSink) {
      for (int axis = 0; axis < 4; ++axis) at[axis] = graph_.extent(port, axis) == 1 ? 0 : at[axis];
    }
    sums_[{port, at}] += value;
  }
  void store() const {
    for (const auto& [element, sum] : sums_) results_.set(element.first, element.second, sum);
  }

 private:
  const GraphReader& graph_;
  const Results& results_;
  std::map<std::pair<Port, Index4>, Real> sums_;
};

// Rules 28 to 30, for a live row.
void backward_row(const GraphReader& graph, const Row& row, const Results& results, Gradients& gradients) {
  const auto [batch, head, query] = row;
  const double stats = graph.element(Port::Stats, {batch, head, query, 0});
  if (std::isinf(stats) && !graph.has(Port::RngDump)) return;  // spares the scores
  const std::vector<VisibleKey> visible = visible_keys(graph, row);
  for (const VisibleKey& key : visible) results.set(Port::RngDump, {batch, head, query, key.key}, key.kept);
  if (std::isinf(stats)) return;

  const Real scale = scale_of(graph);
  const Real r = dropout_scale(graph);
  const Real do_dot_o = dot(graph, Port::DO, row, Port::O, query);
  const Real e = do_dot_o * (graph.has(Port::DropoutScaleInv) ? Real(graph.element(Port::DropoutScaleInv, {}))
                                                              : 1 - Real(graph.seeded_dropout_probability()));
  const int64_t k_head = graph.head_of(Port::K, head);
  const int64_t v_head = graph.head_of(Port::V, head);
  for (const auto& [key, score, softcap_slope, kept] : visible) {
    const Real p = exp(score - stats);
    const Real ds = r * p * (kept * dot(graph, Port::DO, row, Port::V, key) - e);
    const Real scaled_g = scale * ds * softcap_slope;
    gradients.add(Port::DBias, {batch, head, query, key}, ds);
    for (int64_t x = 0; x < graph.extent(Port::V, 3); ++x) {
      gradients.add(Port::DV, {batch, v_head, key, x}, p * kept * r * graph.element(Port::DO, {batch, head, query, x}));
    }
    for (int64_t x = 0; x < graph.extent(Port::Q, 3); ++x) {
      gradients.add(Port::DQ, {batch, head, query, x}, scaled_g * graph.element(Port::K, {batch, k_head, key, x}));
      gradients.add(Port::DK, {batch, k_head, key, x}, scaled_g * graph.element(Port::Q, {batch, head, query, x}));
    }
  }
  const double sink = graph.element_or(Port::Sink, -INFINITY, {0, head, 0, 0});
  if (sink != -INFINITY) gradients.add(Port::DSink, {0, head, 0, 0}, -exp(Real(sink) - stats) * do_dot_o);
}

}  // namespace

Expected exact_oracle(const Problem& problem, const TensorData& data, const OracleOptions& options) {
  const GraphReader graph(problem.graph(), data, options.mask_from_rng_dump);
  Expected expected = blank_expected(problem, options.sample);
  const Results results(expected);
  results.fill(Port::RngDump, NAN);

  const bool is_backward = problem.graph().direction == Direction::Backward;
  std::vector<Row> rows;
  expected.outputs.at(is_backward ? Port::DQ : Port::O).for_each_row([&](int64_t, int64_t b, int64_t h, int64_t i) {
    if (i < graph.queries(b)) rows.push_back({b, h, i});
  });
  if (is_backward) {
    Gradients gradients(graph, results);
    for (const Row& row : rows) backward_row(graph, row, results, gradients);
    gradients.store();
  } else {
    forward(graph, rows, options.threads, results);
  }
  return expected;
}

}  // namespace attest
