#include "attest/oracles/compare.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "attest/oracles/stray_writes.hpp"
#include "attest/oracles/tolerance.hpp"
#include "attest/oracles/vacuity.hpp"

namespace attest {
namespace {

std::string element_name(Port port, const Index4& at) {
  return fmt::format("{}[{},{},{},{}]", name_of(port), at[0], at[1], at[2], at[3]);
}

std::string others(int64_t count) { return count > 1 ? fmt::format(" ({} elements)", count) : ""; }

class OutputJudge {
 public:
  OutputJudge(const Problem& problem, Port port, const Expected& expected, const Numerics& numerics,
              const TensorData& data, WrongElementVisitor visit = {})
      : port_(port),
        visit_(std::move(visit)),
        layout_(problem.layout(port)),
        buffer_(data.at(layout_.uid)),
        expected_(expected.outputs.at(port)),
        sampled_(!expected.sample.empty()),
        tolerance_(problem, port, expected, numerics, data),
        vacuity_(problem, port, expected, numerics),
        actual_(expected_.columns) {}

  void judge(Comparison& comparison) {
    const bool shared = shares_addresses(layout_);
    // Any writer may win a shared address, and under a sample the winner may be a row that the oracle left out.
    std::unordered_set<int64_t> explained;
    if (shared) {
      for_each_row([&](int64_t /*position*/, Index4 at) {
        for (; at[3] < expected_.columns; ++at[3]) {
          if (tolerance_.ratio(at[3], actual_[at[3]]) <= 1) explained.insert(layout_.offset(at));
        }
      });
    }
    double worst_ratio = comparison.worst_ratio;
    const auto passes = [&](double ratio) { worst_ratio = shared ? worst_ratio : std::max(worst_ratio, ratio); };
    for_each_row([&](int64_t position, Index4 at) {
      vacuity_.add_row(position, at, tolerance_);
      if (const std::optional<double> ratio = tolerance_.plain_ratio(actual_)) return passes(*ratio);
      for (; at[3] < expected_.columns; ++at[3]) {
        const double ratio = tolerance_.ratio(at[3], actual_[at[3]]);
        if (ratio <= 1) {
          passes(ratio);
        } else if (is_unwritten(at)) {
          note(unwritten_, at, INFINITY);
        } else if (!shared || (!sampled_ && !explained.contains(layout_.offset(at)))) {
          note(wrong_, at, ratio);
        }
      }
    });
    comparison.worst_ratio = std::max({worst_ratio, wrong_.ratio, unwritten_.ratio});
    for (const Mismatch* worst : {&wrong_, &unwritten_}) {
      if (worst->count > 0) comparison.mismatches.push_back(with_summary(*worst));
    }
    if (vacuity_.is_vacuous()) comparison.vacuous.push_back(port_);
  }

 private:
  // Calls visit(position of the row, index of its first element), with the row read and selected.
  template <class Visit>
  void for_each_row(Visit visit) {
    expected_.for_each_row([&](int64_t position, int64_t batch, int64_t head, int64_t row) {
      if (layout_.has_free_pad_rows && row >= layout_.live_rows(batch)) return;
      read_row(layout_, buffer_, batch, head, row, actual_);
      tolerance_.select(position, batch, head, row);
      visit(position, Index4{batch, head, row, 0});
    });
  }

  bool is_unwritten(const Index4& at) const {
    if (is_float(layout_.type) && !std::isnan(actual_[at[3]])) return false;
    const uint64_t element_bits = ~uint64_t{0} >> (64 - 8 * size_of(layout_.type));
    return read_bits(buffer_, layout_.type, layout_.offset(at)) == (output_poison(layout_.type) & element_bits);
  }

  void note(Mismatch& worst, const Index4& at, double ratio) const {
    ++worst.count;
    if (visit_) visit_(at, actual_[at[3]], tolerance_.wanted(at[3]));
    if (ratio <= worst.ratio) return;
    worst.ratio = ratio;
    worst.port = port_;
    worst.index = at;
    worst.element_offset = layout_.offset(at);
    worst.expected = tolerance_.wanted(at[3]);
    worst.actual = actual_[at[3]];
    worst.bound = tolerance_.bound(at[3], worst.actual);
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
  WrongElementVisitor visit_;
  const Layout& layout_;
  const SparseBuffer& buffer_;
  const ExpectedTensor& expected_;
  bool sampled_;
  Tolerance tolerance_;
  Vacuity vacuity_;
  std::vector<double> actual_;
  Mismatch wrong_{.kind = FaultKind::WrongValue};
  Mismatch unwritten_{.kind = FaultKind::Unwritten};
};

Mismatch describe_stray_writes(Port port, const Layout& layout, const SparseBuffer& buffer, const StrayWrites& strays) {
  const double actual = decode(layout.type, read_bits(buffer, layout.type, strays.first));
  const std::string_view where = layout.storage == Storage::Ragged ? "in no live row" : "between its elements";
  return {.kind = FaultKind::StrayWrite,
          .port = port,
          .element_offset = strays.first,
          .actual = actual,
          .ratio = INFINITY,
          .count = strays.count,
          .summary = fmt::format("{:.7g} was written at element offset {} of {}, {}{}", actual, strays.first,
                                 name_of(port), where, others(strays.count))};
}

}  // namespace

Comparison compare_output(const Problem& problem, Port port, const Expected& expected, const Numerics& numerics,
                          const TensorData& data, const WrongElementVisitor& visit) {
  Comparison comparison;
  OutputJudge(problem, port, expected, numerics, data, visit).judge(comparison);
  return comparison;
}

bool passes(const Problem& problem, Port port, const Expected& expected, const Numerics& numerics,
            const TensorData& data) {
  const Comparison comparison = compare_output(problem, port, expected, numerics, data);
  return comparison.mismatches.empty() && comparison.vacuous.empty();
}

Comparison compare(const Problem& problem, const Expected& expected, const Numerics& numerics, const TensorData& data) {
  Comparison comparison;
  for (const auto& output : expected.outputs) {
    OutputJudge(problem, output.first, expected, numerics, data).judge(comparison);
  }
  for (const Port port : problem.ports(Role::Output)) {
    if (!expected.outputs.contains(port)) comparison.vacuous.push_back(port);
    const Layout& layout = problem.layout(port);
    const SparseBuffer& buffer = data.at(layout.uid);
    const StrayWrites strays = find_stray_writes(problem, port, expected.sample, buffer);
    if (strays.count > 0) comparison.mismatches.push_back(describe_stray_writes(port, layout, buffer, strays));
  }
  return comparison;
}

}  // namespace attest
