#include "attest/oracles/bound.hpp"

#include <algorithm>
#include <cmath>

#include "attest/oracles/fast/vectorised.hpp"

namespace attest {
namespace {

// Independent roundings, each within u, stay within this many u times their root sum of squares. It is 6.9 standard
// deviations if every weight sits at the foot of its binade, and 9.4 for weights spread over it.
constexpr double kConfidence = 4;
// The narrowest key tile that a kernel with Numerics::partial_dq is taken to have.
constexpr double kPartialKeys = 64;
// The same for the query tiles of Numerics::running_dkv.
constexpr double kRunningQueries = 32;

// Backward, nothing normalises exp(s - Stats). If both may be off by this much, it may be 0, or overflow and give NaN.
constexpr double kOverflowingError = 44;

// How often a weight is rounded on its way into an output.
int weight_roundings(const Problem& problem, Port port) {
  const bool quantised = problem.has(Port::ScaleS);
  switch (port) {
    case Port::O:
    case Port::AmaxO:
      return quantised ? 2 : 1;  // the oracle rounds too, and against another maximum
    case Port::Stats:
    case Port::SumExp:
      return quantised ? 0 : 1;  // rule 14 demands unrounded e
    case Port::DV:
      return 1;
    case Port::DQ:
    case Port::DK:
    case Port::DBias:
      return 2;  // P, then dS
    default:
      return 0;
  }
}

}  // namespace

struct Bound::Element {
  double size;  // |expected value|
  double magnitude;
  double spread;
  double underflow;
  double cancellation;
  double partials;
  double weight_cost;  // if the row has them
};

struct Bound::Row {
  double count;
  double score_error;
  double weight_change;  // the relative change of a normalised weight that such scores can cause
  double blocked_steps;  // what summing in blocks costs per unit of magnitude
  double partial_steps;  // roundings of a running sum in a narrow format
  double running_steps;  // the same for dK and dV
  bool has_weight_costs;
  bool may_overflow;
};

Bound::Bound(const Problem& problem, Port port, const ExpectedTensor& tensor, const Numerics& numerics)
    : problem_(problem), port_(port), tensor_(tensor), numerics_(numerics), zeros_(tensor.columns) {
  if (port == Port::RngDump) return;
  // An infinite gradient is a sum of terms that overflowed, and those give NaN in another order.
  if (problem.is_backward()) of_infinity_ = INFINITY;
  accumulator_ = format_of(numerics.accumulator).unit_roundoff();
  if (port != Port::Max) exponential_ = numerics.exp_error;
  accumulator_floor_ = 2 * subnormal_error(numerics.accumulator, numerics);
  if (const std::optional<DataType> partial = port == Port::DQ ? numerics.partial_dq : numerics.partial_dkv) {
    partial_ = relative_error(*partial, numerics.rounding);
    partial_floor_ = subnormal_error(*partial, numerics);
  }
  const bool is_of_keys = port == Port::DK || port == Port::DV;
  const bool is_of_o = port == Port::O || port == Port::AmaxO;
  if (const auto running = is_of_keys ? numerics.running_dkv : is_of_o ? numerics.partial_o : std::nullopt) {
    running_ = relative_error(*running, numerics.rounding);
    running_floor_ = subnormal_error(*running, numerics);
  }
  output_ = OutputRounding(problem.layout(port).type, numerics);
  price_weights(problem, numerics);
}

void Bound::price_weights(const Problem& problem, const Numerics& numerics) {
  const DataType input = resolution_of(problem);
  const DataType weights = weight_type(problem, numerics);
  const FloatFormat& format = format_of(weights);
  const double roundings = weight_roundings(problem, port_);
  const double worst = relative_error(weights, numerics.rounding);
  // Roundings compound, and a denominator may shrink by as much as a numerator grows.
  const double unit = roundings * format.unit_roundoff() / (1 - worst);
  const bool truncates = numerics.rounding == Rounding::TowardZero;
  per_magnitude_ = truncates ? 2 * unit : unit;
  per_spread_ = roundings > 0 ? kConfidence * unit / std::sqrt(roundings) : 0;
  per_value_ = truncates ? unit : 0;  // truncation is rounding to nearest after a shift of half a step

  // With the range of fp32, a weight underflows only far below the floors of the error terms.
  if (format.exponent_bits < 8) {
    const double assumed = format_of(underflow_format(input)).smallest_subnormal();
    per_underflow_ =
        roundings * std::max(1.0, std::max(format.smallest_subnormal(), 2 * numerics.weight_floor) / assumed);
  }
  // The oracle looks for equal weights at the resolution of the inputs. Weights as wide as the accumulator suggest a
  // kernel without matrix instructions, which may sum and rescale key by key.
  independent_errors_ = !tensor_.terms.spread.empty() && format.mantissa_bits >= format_of(input).mantissa_bits &&
                        weights != numerics.accumulator;
}

Bound::Row Bound::row_at(int64_t position) const {
  const ErrorTerms& terms = tensor_.terms;
  Row row{.count = term(terms.count, position)};
  row.score_error = score_error(problem_, terms, position, numerics_) + exponential_;
  // Quantisation prices this for O, and far more closely.
  if (numerics_.quantised_query && port_ != Port::O) {
    const DataType type = *numerics_.quantised_query;
    const double steps =
        is_float(type) ? 2 * format_of(type).unit_roundoff() : std::sqrt(problem_.qk_dim) / numerics_.top_of(type);
    row.score_error += steps * term(terms.query, position);
  }
  // Beyond this, any weight may be any other; the limit only keeps infinity * 0 out of the products.
  const double limited = std::min(row.score_error, 100.0);
  const bool against_own_max = port_ == Port::SumExp || port_ == Port::AmaxS;
  row.weight_change = against_own_max ? std::expm1(2 * limited) : std::expm1(limited) * std::exp(limited);
  row.blocked_steps = kConfidence * std::sqrt(row.count) + row.count / 32;
  row.partial_steps = port_ == Port::DQ ? std::ceil(row.count / kPartialKeys) + 1 : 0;
  row.running_steps = port_ == Port::DK || port_ == Port::DV ? std::ceil(row.count / kRunningQueries) + 1 : 0;
  row.may_overflow = problem_.is_backward() && row.score_error > kOverflowingError;
  return row;
}

[[gnu::always_inline]] inline double Bound::rounded_weights(const Element& element) const {
  const double worst = per_magnitude_ * element.magnitude;
  const double likely = per_value_ * element.size + per_spread_ * element.spread;
  return independent_errors_ ? std::min(worst, likely) : worst;
}

// Each addition errs by a unit roundoff of the running sum, in the numerator and in the denominator.
[[gnu::always_inline]] inline double Bound::summation(const Element& element, const Row& row) const {
  const double steps = row.count + kFinalSteps;
  const double worst = 2 * steps * (element.magnitude + element.size);
  const double running_sum = std::min(element.magnitude, element.size + kConfidence * element.spread);
  const double likely = steps * (running_sum + element.size) + row.blocked_steps * element.magnitude;
  return accumulator_ * (independent_errors_ ? std::min(worst, likely) : worst) + steps * accumulator_floor_;
}

// The parts of O are averaged, so their errors are too. A running sum of dK or dV is rounded after every tile.
[[gnu::always_inline]] inline double Bound::running_sum(const Element& element, const Row& row) const {
  const double steps = row.running_steps;
  return running_ * (element.magnitude + steps * (element.magnitude + element.size) / 2) +
         (2 * steps + 1) * running_floor_;
}

// Each partial result is rounded, and for dQ so is the running sum, in whatever order the tiles arrive.
[[gnu::always_inline]] inline double Bound::partial_sums(const Element& element, const Row& row) const {
  const double running_sum = (element.partials + element.size) / 2;
  const double roundings = port_ == Port::DQ ? 2 * row.partial_steps : row.count;
  return partial_ * (element.partials + row.partial_steps * running_sum) + roundings * partial_floor_;
}

// Of Max, AmaxS and Stats, which are no weighted sums.
[[gnu::always_inline]] inline double Bound::statistic_error(const Element& element, const Row& row) const {
  if (port_ == Port::Max) return row.score_error;
  if (port_ == Port::AmaxS) return row.weight_change * std::max(element.size, 0x1p-60);
  // The terms are those of the denominator, relative to itself.
  Element denominator = element;
  denominator.size = element.magnitude;
  const double relative = rounded_weights(denominator) + summation(denominator, row);
  return row.score_error + per_underflow_ * element.underflow - std::log1p(-std::min(relative, 1.0)) +
         kFinalSteps * accumulator_ * element.size;
}

[[gnu::always_inline]] inline double Bound::sum_error(const Element& element, const Row& row) const {
  if (row.may_overflow) return INFINITY;
  const double cancelled = accumulator_ * element.cancellation;
  if (element.magnitude == 0 && cancelled == 0) return 0;
  const double weights =
      row.has_weight_costs ? element.weight_cost : rounded_weights(element) + per_underflow_ * element.underflow;
  const double own = weights + summation(element, row) + cancelled * (1 + per_magnitude_);
  double error = own + row.weight_change * (element.magnitude + own);
  if (running_ > 0) error += running_sum(element, row) + running_ * error;
  return partial_ > 0 ? error + partial_sums(element, row) + partial_ * (1 + row.partial_steps) * error : error;
}

[[gnu::always_inline]] inline double Bound::with_output(double size, double error) const {
  const double reach = size + error;
  // Infinite terms, from inputs at the very top of the range, can make NaN; nothing is known then.
  const double bound = error + output_.error_at(reach);
  return reach == 0 ? 0 : std::isinf(size) ? of_infinity_ : std::isnan(bound) ? INFINITY : bound;
}

template <class ElementAt>
[[gnu::always_inline]] inline void Bound::price_sums(ElementAt element_at, Row row, int64_t columns,
                                                     double* __restrict bounds) const {
#pragma omp simd
  for (int64_t x = 0; x < columns; ++x) bounds[x] = with_output(element_at(x).size, sum_error(element_at(x), row));
}

void Bound::of_row(int64_t position, std::span<double> bounds, std::span<const double> weight_costs) const {
  const ErrorTerms& terms = tensor_.terms;
  Row row = row_at(position);
  row.has_weight_costs = !weight_costs.empty();
  const int64_t columns = tensor_.columns;
  const auto of_row = [&](const std::vector<float>& array) {
    return array.empty() ? zeros_.data() : &array[position * columns];
  };
  const double* const values = &tensor_.values[position * columns];
  const auto element_at = [values, magnitude = of_row(terms.magnitude), spread = of_row(terms.spread),
                           underflow = of_row(terms.underflow), cancellation = of_row(terms.cancellation),
                           partials = of_row(terms.partials),
                           costs = row.has_weight_costs ? weight_costs.data() : values](int64_t x) {
    return Element{std::abs(values[x]), magnitude[x], spread[x], underflow[x], cancellation[x], partials[x], costs[x]};
  };
  if (port_ == Port::Max || port_ == Port::AmaxS || port_ == Port::Stats) {
    for (int64_t x = 0; x < columns; ++x)
      bounds[x] = with_output(element_at(x).size, statistic_error(element_at(x), row));
    return;
  }
  fast::vectorised([=, this, results = bounds.data()] { price_sums(element_at, row, columns, results); });
}

double Bound::of_element(const Index4& index) const {
  std::vector<double> bounds(tensor_.columns);
  of_row(RowFinder(tensor_).position_of(index[0], index[1], index[2]), bounds);
  return bounds.at(index[3]);
}

}  // namespace attest
