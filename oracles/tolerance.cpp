#include "attest/oracles/tolerance.hpp"

#include <bit>

#include "attest/oracles/fast/vectorised.hpp"

namespace attest {

Tolerance::Tolerance(const Problem& problem, Port port, const Expected& expected, const Numerics& numerics,
                     const TensorData& data)
    : problem_(problem),
      numerics_(numerics),
      tensor_(expected.outputs.at(port)),
      bound_(problem, port, tensor_, numerics),
      largest_(is_float(problem.layout(port).type) ? format_of(problem.layout(port).type).largest() : INFINITY),
      saturates_(is_fp8(problem.layout(port).type)),
      below_(tensor_.columns) {
  if (port != Port::O) return;
  if (Quantisation::applies(problem, numerics) && !tensor_.terms.score.empty())
    quantisation_.emplace(problem, numerics, data);
  // Weights that are scaled by the tile need not add up to anything near 1.
  if (numerics.weight_scale != WeightScale::Tile) range_.emplace(problem, expected, numerics, data);
}

void Tolerance::select(int64_t position, int64_t batch, int64_t head, int64_t row) {
  wanted_ = tensor_.row(position);
  std::span<const double> costs;
  if (quantisation_) {
    const auto magnitudes = std::span(tensor_.terms.magnitude).subspan(position * tensor_.columns, tensor_.columns);
    costs = quantisation_->costs({batch, head}, row, wanted_, magnitudes,
                                 score_error(problem_, tensor_.terms, position, numerics_));
  }
  bound_.of_row(position, below_, costs);
  above_ = below_;
  if (range_) range_->narrow(position, {batch, head}, row, below_, above_);
}

std::optional<double> Tolerance::plain_ratio(std::span<const double> actual) const {
  uint64_t worst = 0;  // as bits, in whose order NaN is the greatest
  fast::vectorised([=, &worst, wanted = wanted_, below = below_.data(), above = above_.data(), largest = largest_] {
    uint64_t most = 0;
    for (size_t x = 0; x < actual.size(); ++x) {
      const double error = actual[x] - wanted[x];
      const double lower = below[x];
      const double upper = above[x];
      const double ratio = error == 0 ? 0 : std::abs(error / (error < 0 ? lower : upper));
      most = std::max(most, std::bit_cast<uint64_t>(std::abs(actual[x]) < largest ? ratio : INFINITY));
    }
    worst = most;
  });
  const auto ratio = std::bit_cast<double>(worst);
  return ratio <= 1 ? std::optional(ratio) : std::nullopt;
}

}  // namespace attest
