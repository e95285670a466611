#include "attest/oracles/value_range.hpp"

#include <algorithm>
#include <cmath>

#include "attest/oracles/fast/scores.hpp"
#include "attest/oracles/fast/vectorised.hpp"
#include "attest/oracles/rounding_errors.hpp"

namespace attest {
namespace {

// A kernel that normalises by a rounded logarithm, as one that merges split keys does, has weights that miss a sum of
// 1 by that rounding. This much covers scores up to 2^18 in fp32; beyond it the result is no longer an average.
constexpr double kMostDrift = 0x1p-6;

}  // namespace

ValueRange::ValueRange(const Problem& problem, const Expected& expected, const Numerics& numerics,
                       const TensorData& data)
    : problem_(problem),
      expected_(expected),
      o_(expected.outputs.at(Port::O)),
      numerics_(numerics),
      inputs_(problem, data, options_),
      weights_(weight_type(problem, numerics)),
      gain_(inputs_.dropout_scale() * inputs_.scalar(Port::ScaleO, 1) * inputs_.scalar(Port::ScaleS, 1) *
            inputs_.scalar(Port::DescaleS, 1)) {}

// Elsewhere the bound is mostly the rounding of the weights, which the range must allow for too.
bool ValueRange::is_wide(int64_t position) const {
  const ErrorTerms& terms = o_.terms;
  if (terms.score.empty()) return false;
  const double rounding = format_of(weights_).unit_roundoff() / 2;
  if (score_error(problem_, terms, position, numerics_) + numerics_.exp_error > rounding) return true;
  if (format_of(weights_).exponent_bits >= 8) return false;
  for (int64_t at = position * o_.columns; at < (position + 1) * o_.columns; ++at) {
    if (terms.underflow[at] > rounding * terms.magnitude[at]) return true;
  }
  return false;
}

void ValueRange::select(fast::Head head) {
  if (head == head_) return;
  head_ = head;
  const bool had_sink = std::exchange(has_sink_, inputs_.scalar(Port::Sink, -INFINITY, {0, head.index}) != -INFINITY);
  const fast::Head v_head{head.batch, problem_.v_head_of(head.index)};
  if (v_head != v_head_ || has_sink_ != had_sink) gathered_ = {-1, -1};
  if (v_head == v_head_) return;
  v_head_ = v_head;
  head_gain_ = gain_ * inputs_.head_descale(Port::V, v_head);
  values_.reshape(problem_.keys[head.batch], problem_.v_dim);
  inputs_.read_rows(Port::V, v_head, 0, head_gain_, values_);
  values_are_finite_ = fast::all_finite(values_);
}

void ValueRange::read_factors(int64_t row, KeyRange keys) {
  factors_.resize(keys.end - keys.begin);
  // An engine may draw a mask of its own, which the oracle has then copied to rng_dump.
  if (const auto dump = expected_.outputs.find(Port::RngDump); dump != expected_.outputs.end()) {
    if (!dump_rows_) dump_rows_.emplace(dump->second);
    const std::span<const double> mask = dump->second.row(dump_rows_->position_of(head_.batch, head_.index, row));
    std::ranges::copy(mask.subspan(keys.begin, factors_.size()), factors_.begin());
  } else {
    inputs_.read_dropout_mask(head_, row, keys.begin, factors_);
  }
  bias_.assign(factors_.size(), 0);
  if (problem_.has(Port::Bias)) inputs_.read_columns(Port::Bias, head_, row, keys.begin, bias_);
  inputs_.hide_keys(head_, row, keys.begin, bias_);
  for (size_t at = 0; at < bias_.size(); ++at) {
    if (bias_[at] == -INFINITY) factors_[at] = NAN;
  }
}

void ValueRange::include(std::span<const double> values, double factor) {
  fast::vectorised([=, lowest = lowest_.data(), highest = highest_.data()] {
#pragma omp simd
    for (size_t x = 0; x < values.size(); ++x) {
      const double value = values[x] * factor;
      lowest[x] = value < lowest[x] ? value : lowest[x];
      highest[x] = value > highest[x] ? value : highest[x];
    }
  });
}

void ValueRange::gather(int64_t row) {
  const KeyRange keys = problem_.visible_keys(head_.batch, row);
  const bool band_alone = !problem_.has(Port::Bias) && !problem_.has(Port::BlockMask) &&
                          problem_.dropout == Dropout::None && problem_.band.first_keys == 0;
  if (!band_alone || keys.begin != gathered_.begin || keys.end < gathered_.end) {
    // A sink is a key whose value is zero.
    summands_ = has_sink_ ? 1 : 0;
    lowest_.assign(problem_.v_dim, has_sink_ ? 0 : INFINITY);
    highest_.assign(problem_.v_dim, has_sink_ ? 0 : -INFINITY);
    gathered_ = {keys.begin, keys.begin};
  }
  const KeyRange added{gathered_.end, keys.end};
  gathered_ = keys;
  if (added.begin >= added.end) return;
  read_factors(row, added);
  for (int64_t key = added.begin; key < added.end; ++key) {
    const double factor = factors_[key - added.begin];
    if (std::isnan(factor)) continue;
    include(values_[key], factor);
    ++summands_;
  }
}

// The numerator sees rounded weights, while the denominator may not.
ValueRange::Total ValueRange::total_weight(int64_t position) const {
  const double accumulator = format_of(numerics_.accumulator).unit_roundoff();
  const auto count = static_cast<double>(summands_);
  const double scale_s = std::abs(inputs_.scalar(Port::ScaleS, 1));
  const double uncertainty = accumulator * o_.terms.score[position];

  // The largest weight is 1 but for the rounding of the maximum, so the denominator is no less than 1 / peak.
  const double peak = std::exp(numerics_.exp_error + std::min(uncertainty, 1.0));
  const double underflow =
      count * std::max(subnormal_error(weights_, numerics_) / scale_s, numerics_.weight_floor) * peak;
  const double unit = relative_error(weights_, numerics_.rounding);
  // Dropout's scale may be applied before the rounding, which then differs from that of the denominator.
  const double rounded = (problem_.dropout == Dropout::None ? 1 : 2) * unit / (1 - unit) + underflow;
  const double unsaturated = std::min(1.0, format_of(weights_).largest() / (scale_s * peak));

  const double drift = summands_ > 1 ? numerics_.exp_error + std::min(uncertainty, kMostDrift) : 0;
  const double parts = numerics_.partial_o ? relative_error(*numerics_.partial_o, numerics_.rounding) : 0;
  const double others = std::exp(drift + 4 * (count + kFinalSteps) * accumulator) / (1 - parts);
  // No rounding makes a weight negative, or more than doubles it.
  return {std::max(0.0, 1 - rounded) * unsaturated / others, std::min(2.0, 1 + rounded) * others};
}

void ValueRange::narrow(int64_t position, fast::Head head, int64_t row, std::span<double> below,
                        std::span<double> above) {
  if (row >= problem_.queries[head.batch] || !is_wide(position)) return;
  select(head);
  if (!values_are_finite_) return;
  gather(row);
  const Total total = total_weight(position);
  const double flushed = 2 * (static_cast<double>(summands_) + kFinalSteps) *
                             subnormal_error(numerics_.accumulator, numerics_) * std::max(1.0, std::abs(head_gain_)) +
                         (numerics_.partial_o ? subnormal_error(*numerics_.partial_o, numerics_) : 0);
  const OutputRounding rounding(problem_.layout(Port::O).type, numerics_);
  const std::span<const double> wanted = o_.row(position);
  for (size_t x = 0; x < wanted.size(); ++x) {
    const double least = lowest_[x] * (lowest_[x] > 0 ? total.least : total.most) - flushed;
    const double most = highest_[x] * (highest_[x] > 0 ? total.most : total.least) + flushed;
    if (!(least <= wanted[x] && wanted[x] <= most)) continue;
    below[x] = std::min(below[x], wanted[x] - least + rounding.error_at(least));
    above[x] = std::min(above[x], most - wanted[x] + rounding.error_at(most));
  }
}

}  // namespace attest
