#include "common_gain.hpp"

#include <cmath>

#include "attest/oracles/bound.hpp"

namespace attest::python {
namespace {

// An element counts if it stands this far above its spread, and its bound is at most so many roundings of it.
constexpr double kLeastSpreads = 1.5;
constexpr double kMostRoundings = 8;
// Equal values round alike.
constexpr size_t kLeastSizes = 16;
constexpr int64_t kEnoughForAHead = 1024;

bool has_16_bits(DataType type) { return type == DataType::BFloat16 || type == DataType::Half; }

}  // namespace

CommonGain::CommonGain(const Problem& problem, const Numerics& numerics) : problem_(problem), numerics_(numerics) {
  const bool is_plain = numerics.exp_error == 0 && !numerics.scores && !numerics.scaled_query && !numerics.partial_o &&
                        !numerics.quantised_query && numerics.weight_scale == WeightScale::Unknown;
  if (!is_plain || !has_16_bits(numerics.weights)) return;
  rounding_ = std::max(relative_error(numerics.weights, numerics.rounding),
                       relative_error(problem.layout(Port::O).type, numerics.rounding));
}

void CommonGain::add(const ExpectedTensor& expected, const TensorData& data) {
  if (rounding_ == 0) return;
  const Layout& layout = problem_.layout(Port::O);
  const Bound bound(problem_, Port::O, expected, numerics_);
  std::vector<double> bounds(expected.columns);
  std::vector<double> actual(expected.columns);
  expected.for_each_row([&](int64_t position, int64_t batch, int64_t head, int64_t row) {
    Tally& own = heads_[{batch, head}];
    if (own.count >= kEnoughForAHead || row >= layout.live_rows(batch)) return;
    bound.of_row(position, bounds);
    read_row(layout, data.at(layout.uid), batch, head, row, actual);
    for (int64_t x = 0; x < expected.columns; ++x) {
      const double wanted = expected.row(position)[x];
      const double size = std::abs(wanted);
      const double spread = expected.terms.spread[position * expected.columns + x];
      if (!(size > kLeastSpreads * spread && bounds[x] <= kMostRoundings * rounding_ * size)) continue;
      for (Tally* tally : {&own, &whole_}) {
        ++tally->count;
        tally->ratios += actual[x] / wanted;
        if (tally->sizes.size() < kLeastSizes) tally->sizes.insert(round_to(numerics_.weights, size));
      }
    }
  });
}

std::optional<CommonGain::Excess> CommonGain::excess() const {
  std::optional<Excess> found;
  const auto look_at = [&](const Tally& tally) {
    if (found || tally.sizes.size() < kLeastSizes) return;
    const Excess each{tally.ratios / static_cast<double>(tally.count), 2 * rounding_};
    if (std::abs(each.gain - 1) > each.explained) found = each;
  };
  look_at(whole_);
  for (const auto& [head, tally] : heads_) look_at(tally);
  return found;
}

}  // namespace attest::python
