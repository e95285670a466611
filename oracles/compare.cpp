#include "attest/oracles/compare.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "attest/oracles/bound.hpp"
#include "attest/oracles/stray_writes.hpp"

namespace attest {
namespace {

std::string element_name(Port port, const Index4& at) {
  return fmt::format("{}[{},{},{},{}]", name_of(port), at[0], at[1], at[2], at[3]);
}

std::string others(int64_t count) { return count > 1 ? fmt::format(" ({} elements)", count) : ""; }

// Whether several elements share one address (rule 33).
bool has_zero_stride(const Layout& layout) {
  for (size_t axis = layout.storage == Storage::Dense ? 0 : 1; axis < 4; ++axis) {
    if (layout.shape[axis] > 1 && layout.strides[axis] == 0) return true;
  }
  return false;
}

class OutputJudge {
 public:
  OutputJudge(const Problem& problem, Port port, const ExpectedTensor& expected, const Numerics& numerics,
              const TensorData& data)
      : port_(port),
        layout_(problem.layout(port)),
        buffer_(data.at(layout_.uid)),
        expected_(expected),
        bound_(problem, port, expected, numerics),
        largest_(is_float(layout_.type) ? format_of(layout_.type).largest() : INFINITY),
        saturates_(is_fp8(layout_.type)),
        actual_(expected.columns),
        bounds_(expected.columns) {}

  void judge(bool sampled, Comparison& comparison) {
    const bool shared = has_zero_stride(layout_);
    // Any writer may win a shared address, and under a sample the winner may be a row that the oracle left out.
    std::unordered_set<int64_t> explained;
    if (shared) {
      for_each_element([&](const Index4& at, double, double ratio) {
        if (ratio <= 1) explained.insert(layout_.offset(at));
      });
    }
    double worst_ratio = comparison.worst_ratio;
    for_each_element([&](const Index4& at, double wanted, double ratio) {
      if (ratio <= 1) {
        if (!shared) worst_ratio = std::max(worst_ratio, ratio);
      } else if (is_unwritten(at)) {
        note(unwritten_, at, wanted, 0);
      } else if (!shared || (!sampled && !explained.contains(layout_.offset(at)))) {
        note(wrong_, at, wanted, ratio);
      }
    });
    comparison.worst_ratio = worst_ratio;
    for (Worst* worst : {&wrong_, &unwritten_}) {
      if (worst->mismatch.count > 0) comparison.mismatches.push_back(with_summary(worst->mismatch));
    }
  }

 private:
  struct Worst {
    Mismatch mismatch;
    double ratio = -1;
  };

  // Calls visit(index, expected value, error / bound).
  template <class Visit>
  void for_each_element(Visit visit) {
    expected_.for_each_row([&](int64_t position, int64_t batch, int64_t head, int64_t row) {
      read_row(layout_, buffer_, batch, head, row, actual_);
      bound_.of_row(position, bounds_);
      const std::span<const double> wanted = expected_.row(position);
      for (int64_t x = 0; x < expected_.columns; ++x) {
        visit(Index4{batch, head, row, x}, wanted[x], error_ratio(wanted[x], actual_[x], bounds_[x]));
      }
    });
  }

  double error_ratio(double wanted, double actual, double bound) const {
    if (actual == wanted || std::isnan(wanted)) return 0;
    if (std::isnan(actual) || std::isinf(wanted)) return INFINITY;
    if (std::abs(actual) >= largest_) {
      // The end of the range stands for everything beyond it; a format with infinities may also give one of those.
      const double outward = std::signbit(actual) ? -wanted : wanted;
      if (std::isinf(actual)) return !saturates_ && outward + bound > largest_ ? 0 : INFINITY;
      if (outward >= largest_) return 0;
    }
    return std::abs(actual - wanted) / bound;
  }

  bool is_unwritten(const Index4& at) const {
    const uint64_t element_bits = ~uint64_t{0} >> (64 - 8 * size_of(layout_.type));
    return read_bits(buffer_, layout_.type, layout_.offset(at)) == (output_poison(layout_.type) & element_bits);
  }

  void note(Worst& worst, const Index4& at, double wanted, double ratio) const {
    Mismatch& mismatch = worst.mismatch;
    ++mismatch.count;
    if (ratio <= worst.ratio) return;
    worst.ratio = ratio;
    mismatch.port = port_;
    mismatch.index = at;
    mismatch.element_offset = layout_.offset(at);
    mismatch.expected = wanted;
    mismatch.actual = actual_[at[3]];
    mismatch.bound = bounds_[at[3]];
  }

  Mismatch with_summary(Mismatch mismatch) const {
    const Index4& at = *mismatch.index;
    const std::string name = element_name(port_, at) + (at[2] >= layout_.live_rows(at[0]) ? ", in a pad row," : "");
    mismatch.summary = mismatch.kind == FaultKind::Unwritten
                           ? fmt::format("{} was not written; expected {:.7g}", name, mismatch.expected)
                           : fmt::format("{} is {:.7g}; expected {:.7g} within {:.3g}", name, mismatch.actual,
                                         mismatch.expected, mismatch.bound);
    mismatch.summary += others(mismatch.count);
    return mismatch;
  }

  Port port_;
  const Layout& layout_;
  const SparseBuffer& buffer_;
  const ExpectedTensor& expected_;
  Bound bound_;
  double largest_;
  bool saturates_;
  std::vector<double> actual_;
  std::vector<double> bounds_;
  Worst wrong_{.mismatch = {.kind = FaultKind::WrongValue}};
  Worst unwritten_{.mismatch = {.kind = FaultKind::Unwritten}};
};

Mismatch describe_stray_writes(Port port, const Layout& layout, const SparseBuffer& buffer, const StrayWrites& strays) {
  const double actual = decode(layout.type, read_bits(buffer, layout.type, strays.first));
  const std::string_view where = layout.storage == Storage::Ragged ? "in no live row" : "between its elements";
  return {.kind = FaultKind::StrayWrite,
          .port = port,
          .element_offset = strays.first,
          .actual = actual,
          .count = strays.count,
          .summary = fmt::format("{:.7g} was written at element offset {} of {}, {}{}", actual, strays.first,
                                 name_of(port), where, others(strays.count))};
}

}  // namespace

Comparison compare(const Problem& problem, const Expected& expected, const Numerics& numerics, const TensorData& data) {
  Comparison comparison;
  for (const auto& [port, tensor] : expected.outputs) {
    OutputJudge(problem, port, tensor, numerics, data).judge(!expected.sample.empty(), comparison);
  }
  for (const Port port : problem.ports(Role::Output)) {
    const Layout& layout = problem.layout(port);
    const SparseBuffer& buffer = data.at(layout.uid);
    const StrayWrites strays = find_stray_writes(problem, port, expected.sample, buffer);
    if (strays.count > 0) comparison.mismatches.push_back(describe_stray_writes(port, layout, buffer, strays));
  }
  return comparison;
}

}  // namespace attest
