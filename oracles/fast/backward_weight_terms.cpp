#include "attest/oracles/fast/backward_weight_terms.hpp"

#include "attest/oracles/fast/vectorised.hpp"

namespace attest::fast {

// Kernels round P before or after applying r, and dS before or after applying the scale.
ScoreGradients::ScoreGradients(const Inputs& inputs)
    : v_dim_(inputs.problem().v_dim),
      r_(inputs.dropout_scale()),
      p_range_(weight_subnormals(inputs.type())),
      ds_range_(weight_subnormals(inputs.type(), std::min(1.0, std::abs(inputs.problem().scale)))) {}

BackwardWeightTerms::BackwardWeightTerms(const Inputs& inputs, Planes& p, Planes& ds)
    : problem_(inputs.problem()), gradients_(inputs), binner_(inputs.type()), p_(p), ds_(ds) {}

void BackwardWeightTerms::begin_head(int64_t keys, double ds_unit) {
  ds_unit_ = ds_unit;
  of_keys_.reset(kKeyFields, keys);
}

void BackwardWeightTerms::begin_block(int64_t first_key) {
  first_key_ = first_key;
  p_.shape_terms(Terms::All);
  ds_.shape_terms(Terms::All);
  p_bins_.reshape(p_.values.rows(), p_.values.columns());
  ds_bins_.reshape(p_.values.rows(), p_.values.columns());
  dq_summaries_.assign(p_.values.rows(), {});
}

void BackwardWeightTerms::add_row(const WeightRow& row) {
  of_row_.reshape(kRowFields, std::ssize(row.p));
  row.tanh.empty() ? summarise<false>(row) : summarise<true>(row);
  const auto sum = vector_kernels().sum;
  if (const double count = sum(of_row_[kIsWeighted]); count > 0) {
    dq_summaries_[row.in_block].add({count, row.error, sum(of_row_[kRowLostDs]), sum(of_row_[kRowCancellation])});
  }
  measure_row(row);
}

template <bool Softcap>
void BackwardWeightTerms::summarise(const WeightRow& row) {
  const double slope_error = kRoundingSteps + 2 * row.error.score / problem_.attributes().softcap.value_or(1);
  const double per_unit = 1 / ds_unit_;
  std::array<double*, kKeyFields> keys;
  for (int field = 0; field < kKeyFields; ++field) keys[field] = of_keys_[field].data() + first_key_ + row.first_column;
  std::array<double*, kRowFields> own;
  for (int field = 0; field < kRowFields; ++field) own[field] = of_row_[field].data();
  vectorised([=, gradients = gradients_] {
#pragma omp simd
    for (size_t at = 0; at < row.p.size(); ++at) {
      const auto if_weighted = [is_weighted = row.p[at] != 0](double value) { return is_weighted ? value : 0; };
      const ScoreGradient ds = gradients.of(row, at);
      double g = ds.value;
      double lost = ds.summary.subnormal_loss;
      double cancellation = ds.summary.cancellation;
      if constexpr (Softcap) {
        cancellation += slope_error * std::abs(g);
        g *= 1 - row.tanh[at] * row.tanh[at];
        lost += gradients.lost_ds(g);
      }
      const double lost_p = gradients.lost_p(row.p[at]) * std::abs(row.mask[at]);
      own[kG][at] = if_weighted(g * per_unit);
      keys[kCount][at] += own[kIsWeighted][at] = if_weighted(1);
      keys[kLostDs][at] += own[kRowLostDs][at] = if_weighted(lost);
      keys[kCancellation][at] += own[kRowCancellation][at] = if_weighted(cancellation);
      keys[kLostP][at] += if_weighted(lost_p);
      raise_to(keys[kScore][at], if_weighted(row.error.score));
      raise_to(keys[kQuery][at], if_weighted(row.error.query));
    }
  });
}

void BackwardWeightTerms::measure_row(const WeightRow& row) {
  const auto visible = [&]<class T>(Matrix<T>& plane, std::type_identity_t<T> outside) {
    return keep_only(plane[row.in_block], row.first_column, std::ssize(row.p), outside);
  };
  const std::span<float> p_magnitudes = visible(p_.magnitudes, 0);
  const std::span<Bin> p_bins = visible(p_bins_, RepeatTally::kBins);
  const std::span<Bin> ds_bins = visible(ds_bins_, RepeatTally::kBins);
  measure(row.p, binner_, p_magnitudes.data(), p_bins.data());
  measure(of_row_[kG], binner_, visible(ds_.magnitudes, 0).data(), ds_bins.data());
  if (problem_.dropout != Dropout::None) {
    for (size_t at = 0; at < row.p.size(); ++at)
      p_magnitudes[at] *= static_cast<float>(std::abs(row.mask[at] * gradients_.r()));
  }
  std::ranges::fill(p_.squares[row.in_block], 0);
  std::ranges::fill(ds_.squares[row.in_block], 0);
  for (const std::span<Bin> bins : {p_bins, ds_bins})
    count_row_repeats(bins, ds_.squares[row.in_block].data() + row.first_column);
}

// One array of squares serves both dQ, which sums along a row, and dK, which sums down a column, and dS may be made
// from a rounded P. So it counts the most repeats that any of these finds.
void BackwardWeightTerms::end_block(std::span<RepeatTally> of_dk, std::span<RepeatTally> of_dv) {
  count_column_repeats(p_bins_, of_dv.subspan(first_key_), p_.squares);
  count_column_repeats(ds_bins_, of_dk.subspan(first_key_), ds_.squares);
  for (int64_t row = 0; row < p_.values.rows(); ++row) {
    vectorised([p_magnitudes = p_.magnitudes[row], ds_magnitudes = ds_.magnitudes[row], of_p = p_.squares[row],
                of_ds = ds_.squares[row]] {
#pragma omp simd
      for (size_t x = 0; x < of_p.size(); ++x) {
        of_ds[x] = std::max(of_ds[x], of_p[x]) * floored_square(ds_magnitudes[x]);
        of_p[x] *= floored_square(p_magnitudes[x]);
      }
    });
  }
}

std::vector<WeightSummary> BackwardWeightTerms::key_summaries(Port gradient) const {
  std::vector<WeightSummary> summaries(of_keys_.columns());
  for (size_t key = 0; key < summaries.size(); ++key) {
    summaries[key] = {.count = of_keys_[kCount][key],
                      .error = {of_keys_[kScore][key], of_keys_[kQuery][key]},
                      .subnormal_loss = of_keys_[gradient == Port::DK ? kLostDs : kLostP][key],
                      .cancellation = gradient == Port::DK ? of_keys_[kCancellation][key] : 0};
  }
  return summaries;
}

}  // namespace attest::fast
