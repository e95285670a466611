#include "attest/oracles/oracle.hpp"

#include <algorithm>
#include <stdexcept>
#include <tuple>

#include "attest/oracles/huge_pages.hpp"

namespace attest {
namespace {

bool depends_on_every_row(Port port) {
  return port == Port::AmaxS || port == Port::AmaxO || port == Port::DBias || port == Port::DSink;
}

std::vector<RowRange> all_rows(const Layout& layout) {
  std::vector<RowRange> ranges;
  for (int64_t batch = 0; batch < layout.shape[0]; ++batch) {
    const int64_t rows = layout.stored_rows(batch);
    for (int64_t head = 0; head < layout.shape[1] && rows > 0; ++head) ranges.push_back({batch, head, 0, rows});
  }
  return ranges;
}

std::vector<RowRange> sorted_and_merged(std::vector<RowRange> ranges) {
  std::sort(ranges.begin(), ranges.end(), [](const RowRange& a, const RowRange& b) {
    return std::tie(a.batch, a.head, a.begin) < std::tie(b.batch, b.head, b.begin);
  });
  std::vector<RowRange> merged;
  for (const RowRange& range : ranges) {
    if (range.begin >= range.end) continue;
    RowRange* last = merged.empty() ? nullptr : &merged.back();
    if (last != nullptr && last->batch == range.batch && last->head == range.head && range.begin <= last->end) {
      last->end = std::max(last->end, range.end);
    } else {
      merged.push_back(range);
    }
  }
  return merged;
}

}  // namespace

double ExpectedTensor::at(const Index4& index) const {
  return row(RowFinder(*this).position_of(index[0], index[1], index[2]))[index[3]];
}

std::vector<RowRange> judged_rows(const Problem& problem, Port port, const Sample& sample) {
  const Layout& layout = problem.layout(port);
  if (sample.empty()) return all_rows(layout);
  if (depends_on_every_row(port)) return {};
  std::vector<RowRange> ranges = sample;
  for (RowRange& range : ranges) {
    const int64_t stored = layout.stored_rows(range.batch);
    if (port == Port::DK) range.head = problem.k_head_of(range.head);
    if (port == Port::DV) range.head = problem.v_head_of(range.head);
    range.begin = problem.is_backward() ? 0 : range.begin;
    range.end = problem.is_backward() ? stored : std::min(range.end, stored);
  }
  return sorted_and_merged(std::move(ranges));
}

ExpectedTensor blank_tensor(const Problem& problem, Port port, const Sample& sample) {
  ExpectedTensor tensor{.rows = judged_rows(problem, port, sample), .columns = problem.layout(port).shape[3]};
  int64_t rows = 0;
  for (const RowRange& range : tensor.rows) rows += range.end - range.begin;
  tensor.values = large_zeros<double>(rows * tensor.columns);
  return tensor;
}

Expected blank_expected(const Problem& problem, const Sample& sample) {
  Expected expected{.sample = sample};
  for (const Port port : problem.ports(Role::Output)) {
    if (sample.empty() || !depends_on_every_row(port)) expected.outputs[port] = blank_tensor(problem, port, sample);
  }
  return expected;
}

RowFinder::RowFinder(const ExpectedTensor& tensor) : ranges_(tensor.rows) {
  int64_t position = 0;
  for (const RowRange& range : ranges_) {
    positions_.push_back(position);
    position += range.end - range.begin;
  }
}

int64_t RowFinder::position_of(int64_t batch, int64_t head, int64_t row) const {
  const auto found = std::partition_point(ranges_.begin(), ranges_.end(), [&](const RowRange& range) {
    return std::tie(range.batch, range.head, range.end) <= std::tie(batch, head, row);
  });
  if (found == ranges_.end() || found->batch != batch || found->head != head || found->begin > row) {
    throw std::out_of_range("the oracle was not asked for this row");
  }
  return positions_[found - ranges_.begin()] + row - found->begin;
}

}  // namespace attest
