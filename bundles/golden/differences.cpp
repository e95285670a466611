#include "attest/bundles/golden/differences.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "attest/bundles/sources/buffer_plan.hpp"
#include "attest/oracles/bound.hpp"

namespace attest {
namespace {

// Noise is this share of the bound for an fp32 kernel, which knows how well each element is conditioned. fp64 errs
// 2^-29 times as much as fp32, so sums in another order pass with room to spare.
constexpr double kNoiseShare = 0x1p-16;
constexpr double kNoiseFloor = 0x1p-160;

std::string count_of(int64_t elements) { return elements > 1 ? fmt::format(" ({} elements)", elements) : ""; }

std::string element_name(const Problem& problem, Uid uid, const std::string& name, int64_t offset) {
  for (const Port port : problem.ports(Role::Input)) {
    const auto index = problem.layout(port).uid == uid ? problem.layout(port).element_at(offset) : std::nullopt;
    if (index) return fmt::format("{}[{}]", name, fmt::join(*index, ","));
  }
  return fmt::format("element {} of {}", offset, name);
}

// The number of elements that differ, and the offset of the first.
std::pair<int64_t, int64_t> compare_bytes(DataType type, const SparseBuffer& a, const SparseBuffer& b) {
  std::vector<uint64_t> pages;
  const std::vector<uint64_t> a_pages = a.touched_pages();
  const std::vector<uint64_t> b_pages = b.touched_pages();
  std::set_union(a_pages.begin(), a_pages.end(), b_pages.begin(), b_pages.end(), std::back_inserter(pages));
  const int64_t per_page = SparseBuffer::kPageSize / size_of(type);
  const int64_t elements = a.size() / size_of(type);
  int64_t count = 0;
  int64_t first = 0;
  for (const int64_t page : pages) {
    for (int64_t offset = page * per_page; offset < std::min((page + 1) * per_page, elements); ++offset) {
      if (read_bits(a, type, offset) != read_bits(b, type, offset) && count++ == 0) first = offset;
    }
  }
  return {count, first};
}

double distance(double a, double b) {
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isfinite(a) && std::isfinite(b) ? std::abs(a - b) : INFINITY;
}

}  // namespace

std::vector<std::string> input_differences(const Problem& a_problem, const TensorData& a, std::string_view a_name,
                                           const Problem& b_problem, const TensorData& b, std::string_view b_name) {
  std::vector<std::string> lines;
  const std::map<Uid, BufferPlan> b_plans = plan_buffers(b_problem);
  for (const auto& [a_uid, plan] : plan_buffers(a_problem)) {
    for (const auto& [b_uid, other] : b_plans) {
      const bool comparable = other.name == plan.name && other.type == plan.type && other.bytes == plan.bytes;
      if (plan.role != Role::Input || !comparable || a.at(a_uid) == b.at(b_uid)) continue;
      const auto [count, first] = compare_bytes(plan.type, a.at(a_uid), b.at(b_uid));
      lines.push_back(fmt::format("{} is {:.10g} {} and {:.10g} {}{}", element_name(a_problem, a_uid, plan.name, first),
                                  decode(plan.type, read_bits(a.at(a_uid), plan.type, first)), a_name,
                                  decode(plan.type, read_bits(b.at(b_uid), plan.type, first)), b_name,
                                  count_of(count)));
    }
  }
  return lines;
}

std::string ValueDifference::describe(std::string_view other_name, std::string_view reference_name) const {
  return fmt::format("{}[{}] is {} {} and {} {}{}", name_of(port), fmt::join(index, ","), other, other_name, reference,
                     reference_name, count_of(count));
}

double ValueDifferences::largest() const {
  double size = 0;
  for (const ValueDifference& difference : outputs) size = std::max(size, difference.size);
  return size;
}

ValueDifferences value_differences(const Problem& problem, const Expected& reference, const Expected& other) {
  ValueDifferences differences;
  for (const auto& output : other.outputs) {
    const Port port = output.first;
    const ExpectedTensor& theirs = output.second;
    if (!reference.outputs.contains(port)) continue;
    const ExpectedTensor& ours = reference.outputs.at(port);
    if (ours.columns != theirs.columns || (other.sample.empty() && ours.rows != theirs.rows)) continue;

    const RowFinder finder(ours);
    const Bound bound(problem, port, ours, Numerics{});
    std::vector<double> bounds(ours.columns);
    ValueDifference worst{.port = port};
    theirs.for_each_row([&](int64_t position, int64_t batch, int64_t head, int64_t row) {
      const int64_t our_position = finder.position_of(batch, head, row);
      const std::span<const double> a = ours.row(our_position);
      const std::span<const double> b = theirs.row(position);
      if (std::memcmp(a.data(), b.data(), a.size_bytes()) == 0) return;
      bound.of_row(our_position, bounds);
      for (int64_t x = 0; x < ours.columns; ++x) {
        const double size = distance(a[x], b[x]);
        differences.identical = differences.identical && size == 0;
        if (size == 0 || (std::isfinite(size) && size <= bounds[x] * kNoiseShare + kNoiseFloor)) continue;
        if (size > worst.size) worst = {port, {batch, head, row, x}, a[x], b[x], size, worst.count};
        ++worst.count;
      }
    });
    if (worst.count > 0) differences.outputs.push_back(worst);
  }
  return differences;
}

}  // namespace attest
