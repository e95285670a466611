#include "attest/oracles/quantisation.hpp"

#include <algorithm>
#include <cmath>

#include "attest/oracles/fast/vectorised.hpp"
#include "attest/oracles/rounding_errors.hpp"

namespace attest {
namespace {

// Inputs are built to give powers of two in every row, so a few other rows end the search.
constexpr int kPatience = 4;
// A weight within this of a power of two rounds to it, in any format of 8 bits.
constexpr double kNearly = 0x1p-8;
// A key this light may be a running maximum, but not while a key that counts is rounded.
constexpr double kNegligible = 0x1p-40;
// A kernel may leave a floor under the largest weight of a light tile, and then scale it by any number.
constexpr double kLightTile = 0x1p-10;
// Of the arithmetic that scales Q before it is rounded.
constexpr double kScalingError = 0x1p-20;

// Relative to the nearest one.
double distance_from_power_of_two(double value) {
  int exponent = 0;
  const double fraction = std::frexp(value, &exponent);
  return std::min(2 * fraction - 1, 1 - fraction);
}

double round_inside(DataType type, double value, Rounding rounding) {
  if (is_float(type)) return round_to(type, value);
  return rounding == Rounding::TowardZero ? std::trunc(value) : std::nearbyint(value);
}

}  // namespace

bool Quantisation::is_needed(const Problem& problem, const Numerics& numerics) {
  const bool is_narrower_than_inputs = is_quantised(numerics.weights) && !is_quantised(problem.layout(Port::Q).type);
  return numerics.quantised_query || numerics.weight_scale == WeightScale::Tile || is_narrower_than_inputs;
}

bool Quantisation::applies(const Problem& problem, const Numerics& numerics) {
  return is_needed(problem, numerics) ||
         (numerics.weight_scale == WeightScale::Score && is_quantised(weight_type(problem, numerics)));
}

Quantisation::Quantisation(const Problem& problem, const Numerics& numerics, const TensorData& data)
    : problem_(problem),
      numerics_(numerics),
      data_(data),
      inputs_(problem, data, options_),
      is_needed_(is_needed(problem, numerics)),
      type_(problem.has(Port::ScaleS) ? problem.layout(Port::Q).type : numerics.weights),
      scores_(inputs_, numerics.quantised_query.has_value()) {}

void Quantisation::read_values() {
  const fast::Head v_head{head_.batch, problem_.v_head_of(head_.index)};
  if (v_head == v_head_) return;
  v_head_ = v_head;
  values_.reshape(problem_.keys[v_head.batch], problem_.v_dim);
  inputs_.read_rows(Port::V, v_head, 0, inputs_.head_descale(Port::V, v_head), values_);
  descales_.assign(values_.rows(), 1);
  for (int64_t key = 0; numerics_.weight_scale == WeightScale::Tile && key < values_.rows(); ++key) {
    descales_[key] = std::abs(read_descale(problem_, data_, Port::V, {v_head.batch, v_head.index, key, 0}));
  }
}

void Quantisation::quantise(std::span<double> query) {
  const DataType type = *numerics_.quantised_query;
  double largest = 0;
  for (const double value : query) largest = std::max(largest, std::abs(value));
  const double unit = largest / numerics_.top_of(type);
  for (size_t x = 0; x < query.size() && unit > 0; ++x) {
    const double less = round_inside(type, query[x] / unit * (1 - kScalingError), numerics_.rounding);
    const double more = round_inside(type, query[x] / unit * (1 + kScalingError), numerics_.rounding);
    query[x] = more * unit;
    if (less != more) ties_.push_back({x, std::abs(more - less) * unit});
  }
}

// False if the row has no weights to speak of.
bool Quantisation::weigh(int64_t row) {
  ties_.clear();
  fast::Scores::Alteration alter;
  if (numerics_.quantised_query) alter = [this](std::span<double> query) { quantise(query); };
  scores_.multiply(row, 1, block_, alter);
  const fast::ScoreRow scores = scores_.finish(0, block_);
  const double sink = inputs_.scalar(Port::Sink, -INFINITY, {0, head_.index});
  const double max = std::max(scores.extremes.highest, sink);
  if (!std::isfinite(max)) return false;
  first_key_ = scores.keys.begin;
  weights_ = scores.scores;
  sink_weight_ = sink == -INFINITY ? 0 : fast::portable_exp(sink - max);
  sum_ = fast::vector_kernels().exponentiate(weights_, max) + sink_weight_;
  mask_.resize(weights_.size());
  inputs_.read_dropout_mask(head_, row, first_key_, mask_);
  return std::isfinite(sum_);
}

bool Quantisation::are_powers_of_two(double score_error) const {
  const auto is_one = [](double weight) {
    return weight < kNegligible || distance_from_power_of_two(weight) < kNearly;
  };
  const double scale = std::abs(inputs_.scalar(Port::ScaleS, 1));
  return numerics_.weight_scale != WeightScale::Unknown && is_quantised(type_) && is_float(type_) &&
         numerics_.exp_error + score_error < kNearly && numerics_.weight_floor == 0 &&
         problem_.dropout == Dropout::None && distance_from_power_of_two(scale) == 0 && scale <= largest_of(type_) &&
         is_one(sink_weight_) && std::ranges::all_of(weights_, is_one);
}

// Casts to 8-bit floating types round to nearest (rule 14).
double Quantisation::rounding_error(double weight, bool is_power_of_two) const {
  const bool is_scaled = numerics_.weight_scale == WeightScale::Tile;
  const double unit = top_ / (is_scaled ? numerics_.top_of(type_) : largest_of(type_));
  if (!is_float(type_))
    return numerics_.rounding == Rounding::TowardZero ? std::min(weight, unit) : std::min(weight, unit / 2);
  const FloatFormat& format = format_of(type_);
  if (is_power_of_two &&
      weight >= (is_scaled ? kLightTile * top_ : (1 - kNearly) * format.smallest_subnormal() * unit)) {
    return 2 * weight * distance_from_power_of_two(is_scaled ? weight / top_ : weight);
  }
  const double relative = relative_error(type_, is_quantised(type_) ? Rounding::NearestEven : numerics_.rounding);
  return std::max(relative * weight, std::min(weight, relative * format.smallest_normal() * unit));
}

// Relative to the key's weight.
double Quantisation::change_by_ties(int64_t key) const {
  double moved = 0;
  for (const Tie& tie : ties_) moved += tie.step * std::abs(scores_.keys()[key][tie.column]);
  return moved == 0 ? 0 : std::expm1(std::min(moved * std::abs(scores_.factor()), 100.0));
}

std::span<const double> Quantisation::costs(fast::Head head, int64_t row, std::span<const double> wanted,
                                            std::span<const float> magnitudes, double score_error) {
  if (row >= problem_.queries[head.batch] || (!is_needed_ && misses_ >= kPatience)) return {};
  head_ = head;
  scores_.select(head);
  if (!weigh(row)) return {};
  bool is_exact = are_powers_of_two(score_error);
  misses_ = is_exact ? 0 : misses_ + 1;
  if (!is_exact && !is_needed_) return {};

  const bool is_scaled = numerics_.weight_scale == WeightScale::Tile;
  descales_.resize(problem_.keys[head.batch], 1);
  if (is_needed_) read_values();
  const auto rounded = [&](size_t at) { return weights_[at] * std::abs(mask_[at]) * descales_[first_key_ + at]; };
  top_ = is_scaled ? 0 : largest_of(type_) / std::abs(inputs_.scalar(Port::ScaleS, 1));
  for (size_t at = 0; is_scaled && at < weights_.size(); ++at) top_ = std::max(top_, rounded(at));
  if (is_scaled) is_exact = is_exact && round_to(type_, numerics_.top_of(type_)) == numerics_.top_of(type_);
  for (size_t at = 0; is_scaled && is_exact && at < weights_.size(); ++at) {
    is_exact = rounded(at) < kNegligible * top_ || distance_from_power_of_two(rounded(at) / top_) < kNearly;
  }

  // With scale_s the oracle has rounded too.
  const double roundings = problem_.has(Port::ScaleS) ? 2 : 1;
  results_.assign(wanted.size(), 0);
  costs_.assign(wanted.size(), 0);
  double of_sum = 0;  // the most by which the denominator is off
  double least_sum = sum_;
  double of_each = 0;  // the most by which any of the weights is off that are priced together, relative to itself
  for (size_t at = 0; at < weights_.size(); ++at) {
    const int64_t key = first_key_ + static_cast<int64_t>(at);
    const double change = change_by_ties(key);
    const double most = rounded(at) * (1 + change);
    const double lost = most > 0 ? roundings * rounding_error(most, is_exact && change == 0) / descales_[key] : 0;
    const double error = lost + change * weights_[at] * std::abs(mask_[at]);
    of_sum += change * weights_[at] + (is_scaled ? 0 : lost);
    least_sum -= weights_[at] * change / (1 + change) + (is_scaled ? 0 : lost);
    if (!is_needed_ && weights_[at] > 0 && error <= 2 * roundings * kNearly * weights_[at]) {
      of_each = std::max(of_each, error / weights_[at]);
      continue;
    }
    if (weights_[at] == 0) continue;
    read_values();
    fast::vectorised([error, weight = weights_[at] * mask_[at], values = values_[key], results = results_.data(),
                      costs = costs_.data()] {
#pragma omp simd
      for (size_t x = 0; x < values.size(); ++x) {
        results[x] += weight * values[x];
        costs[x] += error * std::abs(values[x]);
      }
    });
  }
  const double gain = inputs_.dropout_scale() * inputs_.scalar(Port::ScaleO, 1) * inputs_.scalar(Port::ScaleS, 1) *
                      inputs_.scalar(Port::DescaleS, 1);
  for (size_t x = 0; x < wanted.size(); ++x) {
    const double result = is_needed_ ? gain * results_[x] / sum_ : wanted[x];
    const double moved = numerics_.quantised_query ? std::abs(result - wanted[x]) : 0;
    const double in_sum = std::abs(gain) * costs_[x] + of_each * sum_ * magnitudes[x] + of_sum * std::abs(result);
    costs_[x] = moved + in_sum / std::max(least_sum, 0.0);
  }
  return costs_;
}

}  // namespace attest
