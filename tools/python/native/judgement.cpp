#include "judgement.hpp"

#include <algorithm>
#include <cmath>

#include "attest/oracles/missing_rounding.hpp"
#include "attest/oracles/tolerance.hpp"

namespace attest::python {
namespace {

constexpr int64_t kPartElements = int64_t{1} << 22;
constexpr int64_t kGlanceRows = 8;

std::vector<Sample> parts_of(const Problem& problem, const Effort& effort) {
  if (problem.has(Port::DBias) || problem.has(Port::DSink)) return {Sample()};
  // Backward, a thread takes a whole group of heads.
  const int64_t step = problem.is_backward() ? problem.head_group_size() * effort.threads : 1;
  std::vector<Sample> parts(1);
  int64_t elements = 0;
  for (int64_t batch = 0; batch < problem.batches; ++batch) {
    const int64_t rows = problem.layout(Port::O).stored_rows(batch);
    for (int64_t head = 0; head < problem.q_heads; ++head) {
      if (head % step == 0 && elements >= kPartElements) {
        parts.emplace_back();
        elements = 0;
      }
      parts.back().push_back({batch, head, 0, rows});
      elements += rows * problem.v_dim;
    }
  }
  return parts.size() == 1 ? std::vector<Sample>(1) : parts;
}

Sample glance_at(const Problem& problem) {
  const int64_t batch = std::ranges::max_element(problem.queries) - problem.queries.begin();
  const int64_t rows = problem.queries[batch];
  const int64_t middle = rows / 2;
  return {{batch, problem.q_heads - 1, middle, std::min(rows, middle + kGlanceRows)}};
}

void for_each_part(const Problem& problem, const TensorData& data, const Effort& effort,
                   const std::function<void(const Expected&)>& visit) {
  for (const Sample& part : effort.glances ? std::vector<Sample>{glance_at(problem)} : parts_of(problem, effort)) {
    visit(fast_oracle(problem, data, {.threads = effort.threads, .sample = part}));
    effort.between_parts();
  }
}

void judge_part(const Problem& problem, Port port, const Expected& expected, const Numerics& numerics,
                const TensorData& data, OutputJudgement& whole) {
  const Layout& layout = problem.layout(port);
  for (size_t axis = 0; axis < 4; ++axis) whole.along[axis].resize(layout.shape[axis]);
  const ExpectedTensor& tensor = expected.outputs.at(port);
  tensor.for_each_row([&](int64_t position, int64_t batch, int64_t /*head*/, int64_t row) {
    if (layout.has_free_pad_rows && row >= layout.live_rows(batch)) return;
    whole.elements += tensor.columns;
    whole.unspecified += std::ranges::count_if(tensor.row(position), [](double each) { return std::isnan(each); });
  });

  const bool was_right = whole.wrong == 0;
  const Comparison comparison =
      compare_output(problem, port, expected, numerics, data, [&](const Index4& at, double actual, double wanted) {
        ++whole.wrong;
        for (size_t axis = 0; axis < 4; ++axis) whole.along[axis][at[axis]] = true;
        whole.not_finite += std::isfinite(actual) ? 0 : 1;
        whole.too_large += std::abs(actual) > std::abs(wanted) ? 1 : 0;
        whole.products += actual * wanted;
        whole.squares += wanted * wanted;
      });
  whole.is_vacuous = whole.is_vacuous || !comparison.vacuous.empty();
  whole.worst_ratio = std::max(whole.worst_ratio, comparison.worst_ratio);
  for (const Mismatch& mismatch : comparison.mismatches) {
    if (mismatch.ratio > whole.worst.ratio) whole.worst = mismatch;
  }
  if (comparison.mismatches.empty() || (!was_right && !whole.missing_rounding)) return;
  const bool may_be_rounding = comparison.worst_ratio < kMostRoundingRatio;
  const auto rounding = may_be_rounding ? missing_rounding(problem, expected, numerics, data, port) : std::nullopt;
  whole.missing_rounding = was_right || rounding == whole.missing_rounding ? rounding : std::nullopt;
}

}  // namespace

std::map<Port, OutputJudgement> judge(const GivenCall& call, const Numerics& numerics, const Effort& effort) {
  const Problem problem = problem_of(call);
  const TensorData data = data_of(call, problem, effort.threads);
  std::map<Port, OutputJudgement> outputs;
  CommonGain gain(problem, numerics);
  for_each_part(problem, data, effort, [&](const Expected& expected) {
    for (const Port port : problem.ports(Role::Output)) {
      if (call.tensors.at(port).data != nullptr) judge_part(problem, port, expected, numerics, data, outputs[port]);
    }
    if (outputs.contains(Port::O)) gain.add(expected.outputs.at(Port::O), data);
  });
  if (outputs.contains(Port::O)) outputs.at(Port::O).common_gain = gain.excess();
  return outputs;
}

void visit_expected(const GivenCall& call, const Numerics& numerics, const Effort& effort, const RowVisitor& visit) {
  const Problem problem = problem_of(call);
  const TensorData data = data_of(call, problem, effort.threads);
  for_each_part(problem, data, effort, [&](const Expected& expected) {
    for (const Port port : problem.ports(Role::Output)) {
      const Layout& layout = problem.layout(port);
      const ExpectedTensor& tensor = expected.outputs.at(port);
      Tolerance tolerance(problem, port, expected, numerics, data);
      std::vector<double> bounds(tensor.columns);
      tensor.for_each_row([&](int64_t position, int64_t batch, int64_t head, int64_t row) {
        if (layout.has_free_pad_rows && row >= layout.live_rows(batch)) return;
        tolerance.select(position, batch, head, row);
        for (int64_t x = 0; x < tensor.columns; ++x) {
          bounds[x] = std::max(tolerance.bound(x, -HUGE_VAL), tolerance.bound(x, HUGE_VAL));
        }
        visit(port, call.place_of(layout, port, batch, head, row), tensor.row(position), bounds);
      });
    }
  });
}

}  // namespace attest::python
