#include "attest/oracles/fast/softmax_terms.hpp"

#include "attest/oracles/fast/vectorised.hpp"

namespace attest::fast {
namespace {

// The least that the denominator can be once its subnormal weights are lost. The peak or the sink adds 1.
double least_sum(const SoftmaxTerms& row, double sum) { return std::max(1.0, sum - row.subnormal_loss); }

}  // namespace

bool is_periodic(std::span<const double> scores, DataType input) {
  constexpr int64_t kPeriod = 64;
  constexpr int64_t kProbes = 32;
  const double resolution = format_of(input).unit_roundoff();
  const int64_t places = std::ssize(scores) - kPeriod - 1;
  int probes = 0;
  int alike = 0;
  for (int64_t at = 0; at < places; at += (places / kProbes) | 1) {
    const double difference = (scores[at + 1] - scores[at]) - (scores[at + kPeriod + 1] - scores[at + kPeriod]);
    probes += std::isfinite(difference) ? 1 : 0;
    alike += std::abs(difference) < resolution ? 1 : 0;
  }
  return 4 * alike > probes;
}

void store_denominator_terms(const SoftmaxTerms& row, double sum, double unit, ErrorTerms& terms, int64_t position) {
  terms.magnitude[position] = round_up(sum / unit);
  terms.spread[position] = round_up((row.periodic ? sum : row.root_squares) / unit);
  terms.underflow[position] = round_up(row.subnormal_loss * sum / least_sum(row, sum) / unit);
  store_row_terms(terms, position, row.count, row.error);
}

void store_output_terms(const SoftmaxTerms& row, const OutputRow& output, ErrorTerms& terms, int64_t position) {
  store_row_terms(terms, position, row.count, row.error);
  const double inverse_sum = 1 / output.sum;
  const double unit = std::abs(output.gain) * inverse_sum;
  const double underflow_unit = std::abs(output.gain) / least_sum(row, output.sum);
  const size_t columns = output.numerators.size();
  float* const magnitudes = terms.magnitude.data() + position * columns;
  float* const spreads = terms.spread.data() + position * columns;
  float* const underflows = terms.underflow.data() + position * columns;
  vectorised([=] {
#pragma omp simd
    for (size_t x = 0; x < columns; ++x) {
      const double mean = output.numerators[x] * inverse_sum;
      const double size = std::abs(mean);
      const double peak = row.peak_weight * output.peak_values[x];
      const double tail = output.magnitudes[x] * output.largest_values[x];
      // A change in a weight acts on v if only the numerator sees it, and on v - O if the denominator does too.
      const double centred_tail = tail + std::max(0.0, output.sum - row.peak_e) * size;
      const double magnitude = std::max(std::abs(peak) + tail, std::abs(peak - row.peak_e * mean) + centred_tail);
      const double tail_squares = output.squares[x] * output.largest_values[x] * output.largest_values[x];
      const double spread = std::sqrt(tail_squares + row.peak_repeats * peak * peak) + row.root_squares * size;
      const double lost = row.subnormal_loss * (row.largest_mask * output.largest_values[x] + size);
      magnitudes[x] = round_up(unit * magnitude);
      spreads[x] = round_up(unit * (row.periodic ? magnitude : spread));
      // The peak itself underflows only below a sink, or when scale_s is tiny.
      const double underflow = std::min(lost, row.peak_underflows ? magnitude : centred_tail);
      underflows[x] = round_up(underflow_unit * (output.saturates ? magnitude : underflow));
    }
  });
}

}  // namespace attest::fast
