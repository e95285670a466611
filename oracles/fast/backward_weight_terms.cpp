#include "attest/oracles/fast/backward_weight_terms.hpp"

namespace attest::fast {
namespace {

double loss_if_subnormal(double value, SubnormalRange range) {
  return std::abs(value) < range.normal ? std::min(std::abs(value), range.step) : 0;
}

}  // namespace

// Kernels round P before or after applying r, and dS before or after applying the scale.
BackwardWeightTerms::BackwardWeightTerms(const Inputs& inputs, Planes& p, Planes& ds)
    : problem_(inputs.problem()),
      r_(inputs.dropout_scale()),
      bin_shift_(bin_shift(inputs.type())),
      p_range_(weight_subnormals(inputs.type())),
      ds_range_(weight_subnormals(inputs.type(), std::min(1.0, std::abs(problem_.scale)))),
      p_(p),
      ds_(ds) {}

double BackwardWeightTerms::lost_p(double p) const {
  return loss_if_subnormal(p, p_range_) * std::max(1.0, std::abs(r_));
}

ScoreGradient BackwardWeightTerms::score_gradient(const WeightRow& row, size_t at) const {
  const double p = row.p[at];
  const double difference = row.mask[at] * row.dp[at] - row.e;
  const double ds = r_ * p * difference;
  const double size =
      std::abs(r_) * std::max<double>(p, kMagnitudeFloor) * std::max(1.0, std::abs(row.mask[at])) * row.dp_size;
  return {ds,
          {.count = 1,
           .error = row.error,
           .subnormal_loss = lost_p(p) * std::abs(difference) + loss_if_subnormal(ds, ds_range_),
           .cancellation = dot_error(problem_, size)}};
}

void BackwardWeightTerms::begin_block(double ds_unit, int64_t first_key) {
  ds_unit_ = ds_unit;
  first_key_ = first_key;
  p_.reset_terms(Terms::All);
  ds_.reset_terms(Terms::All);
  undropped_.reset(p_.values.rows(), p_.values.columns());
  dq_summaries_.assign(p_.values.rows(), {});
}

[[gnu::flatten]] void BackwardWeightTerms::add_row(const WeightRow& row, std::span<WeightSummary> of_dk,
                                                   std::span<WeightSummary> of_dv) {
  const size_t count = row.p.size();
  const double slope_error = kRoundingSteps + 2 * row.error.score / problem_.attributes().softcap.value_or(1);
  const double per_unit = 1 / ds_unit_;
  WeightSummary of_dq;
  g_.assign(count, 0);
  for (size_t at = 0; at < count; ++at) {
    if (row.p[at] == 0) continue;
    auto [g, summary] = score_gradient(row, at);
    if (!row.tanh.empty()) {
      summary.cancellation += slope_error * std::abs(g);
      g *= 1 - row.tanh[at] * row.tanh[at];
      summary.subnormal_loss += loss_if_subnormal(g, ds_range_);
    }
    g_[at] = g * per_unit;
    const int64_t key = first_key_ + row.first_column + static_cast<int64_t>(at);
    of_dq.add(summary);
    of_dk[key].add(summary);
    of_dv[key].add({.count = 1, .error = row.error, .subnormal_loss = lost_p(row.p[at]) * std::abs(row.mask[at])});
  }
  dq_summaries_[row.in_block] = of_dq;

  const VectorKernels& kernels = vector_kernels();
  const auto visible = [&](Matrix<float>& plane) { return plane[row.in_block].subspan(row.first_column, count); };
  kernels.measure(row.p, visible(undropped_).data());
  kernels.measure(g_, visible(ds_.magnitudes).data());
  for (size_t at = 0; at < count; ++at) {
    visible(p_.magnitudes)[at] = visible(undropped_)[at] * static_cast<float>(std::abs(row.mask[at] * r_));
  }
  for (Matrix<float>* weights : {&undropped_, &ds_.magnitudes}) {
    RepeatTally tally;
    kernels.count_repeats(visible(*weights), bin_shift_, tally, visible(ds_.squares).data());
  }
}

// One array of squares serves both dQ, which sums along a row, and dK, which sums down a column, and dS may be made
// from a rounded P. So it counts the most repeats that any of these finds.
void BackwardWeightTerms::end_block(std::span<RepeatTally> of_dk, std::span<RepeatTally> of_dv) {
  const VectorKernels& kernels = vector_kernels();
  const int64_t rows = p_.values.rows();
  std::vector<float> column(rows);
  std::vector<float> repeats(rows);
  for (int64_t x = 0; x < p_.values.columns(); ++x) {
    const auto count_down_column = [&](const Matrix<float>& weights, RepeatTally& tally, Matrix<float>& squares) {
      for (int64_t row = 0; row < rows; ++row) column[row] = weights[row][x];
      kernels.count_repeats(column, bin_shift_, tally, repeats.data());
      for (int64_t row = 0; row < rows; ++row) squares[row][x] = std::max(squares[row][x], repeats[row]);
    };
    std::ranges::fill(repeats, 0);
    count_down_column(undropped_, of_dv[first_key_ + x], p_.squares);
    count_down_column(ds_.magnitudes, of_dk[first_key_ + x], ds_.squares);
  }
  for (Planes* planes : {&p_, &ds_}) {
    for (int64_t row = 0; row < rows; ++row) kernels.square(planes->magnitudes[row], planes->squares[row].data());
  }
}

}  // namespace attest::fast
