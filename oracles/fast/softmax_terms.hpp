// The error terms of the forward outputs.
#pragma once

#include "attest/oracles/fast/passes.hpp"
#include "attest/oracles/fast/weighted_sum.hpp"

namespace attest::fast {

// What the error terms need to know about one row of e = exp(score - Max).
struct SoftmaxTerms {
  double count = 0;
  ScoreError error;
  bool periodic = false;
  double lowest_exponent = 0;
  int64_t peak = -1;       // the key with the highest score, counted from the first visible one; -1 if none
  double peak_e = 0;       // its weight in the denominator
  double peak_weight = 0;  // and in the numerator, after dropout
  double peak_repeats = 1;
  double largest_mask = 1;  // of dropout
  double root_squares = 0;  // of e, with repeats
  double subnormal_loss = 0;
  bool peak_underflows = false;
};

// An online softmax rounds each tile against its own maximum. If scores follow one pattern from tile to tile, as
// on a ramp, so do the rounding errors, even though no two weights are equal.
bool is_periodic(std::span<const double> scores, DataType input);

// For Stats and Sum_exp: the terms of the sum of e, in units of `unit`.
void store_denominator_terms(const SoftmaxTerms& row, double sum, double unit, ErrorTerms& terms, int64_t position);

// One row of O = gain * sum(e * M * v) / sum.
struct OutputRow {
  double sum;
  double gain;
  bool saturates;  // rule 14 clips e * scale_s, and which weights it clips depends on the running maximum
  std::span<const double> numerators;  // sum(e * M * v)
  std::span<const float> magnitudes;   // without the peak
  std::span<const float> squares;      // likewise
  std::span<const double> peak_values;
  std::span<const double> largest_values;
};
void store_output_terms(const SoftmaxTerms& row, const OutputRow& output, ErrorTerms& terms, int64_t position);

}  // namespace attest::fast
