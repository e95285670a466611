#include "attest/fuzz/runner/gpu_oracle.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

#include "attest/oracles/oracle.hpp"
#include "attest/reference/graph_rules.hpp"
#include "attest/reference/support/error.hpp"

namespace attest {
namespace {

// For each output. A backward suspect costs the CPU a whole group of heads.
constexpr size_t kForwardSuspects = 256;
constexpr size_t kBackwardSuspects = 1;

struct Suspect {
  double deviation;
  int64_t batch;
  int64_t head;
  int64_t row;

  auto operator<=>(const Suspect&) const = default;
};

// The largest difference, relative to the size of the row; Stats and Max are logarithms, whose size is at least 1.
double deviation_of(std::span<const double> actual, std::span<const double> expected, double least_size) {
  double largest = 0;
  double squares = 0;
  for (size_t x = 0; x < actual.size(); ++x) {
    if (std::isfinite(expected[x])) squares += expected[x] * expected[x];
    if (actual[x] == expected[x] || std::isnan(expected[x])) continue;
    largest = std::isnan(actual[x]) ? INFINITY : std::max(largest, std::abs(actual[x] - expected[x]));
  }
  return largest == 0 ? 0 : largest / std::max(least_size, std::sqrt(squares / static_cast<double>(actual.size())));
}

double root_mean_square(const Layout& layout, const SparseBuffer& values, const RowRange& rows) {
  std::vector<double> row(layout.shape[3]);
  double squares = 0;
  for (int64_t index = rows.begin; index < rows.end; ++index) {
    read_row(layout, values, rows.batch, rows.head, index, row);
    for (const double value : row) squares += std::isfinite(value) ? value * value : 0;
  }
  return std::sqrt(squares / static_cast<double>((rows.end - rows.begin) * layout.shape[3]));
}

std::vector<Suspect> worst_rows(const Problem& problem, Port port, const SparseBuffer& actual,
                                const SparseBuffer& expected) {
  const Layout& layout = problem.layout(port);
  std::vector<Suspect> rows;
  std::vector<double> theirs(layout.shape[3]);
  std::vector<double> ours(layout.shape[3]);
  for (const RowRange& range : judged_rows(problem, port)) {
    // A gradient's row can cancel to nothing, as the first of a causal dQ does, and keep the errors of its terms.
    const double least_size = problem.is_backward()                      ? root_mean_square(layout, expected, range)
                              : port == Port::Stats || port == Port::Max ? 1
                                                                         : 0;
    for (int64_t row = range.begin; row < range.end; ++row) {
      read_row(layout, actual, range.batch, range.head, row, theirs);
      read_row(layout, expected, range.batch, range.head, row, ours);
      const double deviation = deviation_of(theirs, ours, least_size);
      if (deviation > 0) rows.push_back({deviation, range.batch, range.head, row});
    }
  }
  std::sort(rows.begin(), rows.end(), std::greater());
  rows.resize(std::min(rows.size(), problem.is_backward() ? kBackwardSuspects : kForwardSuspects));
  return rows;
}

void add_suspect(const Problem& problem, Port port, const Suspect& suspect, Sample& sample) {
  const auto add = [&](int64_t head, int64_t begin, int64_t end) {
    const auto covers = [&](const RowRange& range) {
      return range.batch == suspect.batch && range.head == head && range.begin <= begin && end <= range.end;
    };
    if (std::none_of(sample.begin(), sample.end(), covers)) sample.push_back({suspect.batch, head, begin, end});
  };
  if (!problem.is_backward()) return add(suspect.head, suspect.row, suspect.row + 1);
  const int64_t size = problem.head_group_size();
  const int64_t first = suspect.head * (problem.q_heads / problem.layout(port).shape[1]) / size * size;
  for (int64_t head = first; head < first + size; ++head) add(head, 0, problem.queries[suspect.batch]);
}

// A backward problem's inputs, with O and Stats as the outputs.
Problem forward_half(Problem problem) {
  Graph& graph = problem.spec.graph;
  graph.direction = Direction::Forward;
  for (const Port port : all_ports()) {
    if (role_of(port, Direction::Forward) == Role::Absent || port == Port::RngDump) graph.uid_at(port).reset();
  }
  return problem;
}

}  // namespace

// Leaves `data` as it was.
TensorData GpuOracle::outputs_for(const Problem& problem, TensorData& data) const {
  const Routing routing = reference_.route(problem);
  if (const auto* decline = std::get_if<Decline>(&routing)) throw Unsupported("the GPU oracle: " + decline->detail);
  TensorData outputs;
  for (const Port port : problem.ports(Role::Output)) {
    const Layout& layout = problem.layout(port);
    outputs.try_emplace(layout.uid, layout.bytes(), output_poison(layout.type));
  }
  const auto exchange = [&] {
    for (auto& [uid, bytes] : outputs) std::swap(bytes, data.at(uid));
  };
  exchange();
  const RunReport report = reference_.execute(problem, data, {}, device_, {.threads = threads_});
  exchange();
  for (const Diagnostic& diagnostic : report.diagnostics) throw Unsupported("the GPU oracle: " + diagnostic.message);
  return outputs;
}

void GpuOracle::derive_forward_results(const Problem& problem, TensorData& data) const {
  const TensorData results = outputs_for(forward_half(problem), data);
  for (const Port port : {Port::O, Port::Stats}) {
    const Layout& layout = problem.layout(port);
    std::vector<double> values(layout.shape[3]);
    for (const RowRange& range : judged_rows(problem, port)) {
      // Pad rows stay poison (rule 34).
      for (int64_t row = range.begin; row < std::min(range.end, problem.queries[range.batch]); ++row) {
        read_row(layout, results.at(layout.uid), range.batch, range.head, row, values);
        write_row(layout, data.at(layout.uid), range.batch, range.head, row, values);
      }
    }
  }
}

void GpuOracle::add_suspects(const Problem& problem, TensorData& data, Sample& sample) const {
  const TensorData expected = outputs_for(problem, data);
  for (const Port port : problem.ports(Role::Output)) {
    if (!length_port_of(port)) continue;
    const Uid uid = problem.layout(port).uid;
    for (const Suspect& suspect : worst_rows(problem, port, data.at(uid), expected.at(uid))) {
      add_suspect(problem, port, suspect, sample);
    }
  }
}

}  // namespace attest
