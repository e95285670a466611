#include "attest/oracles/fast/scores.hpp"

#include <algorithm>
#include <bit>
#include <numbers>

namespace attest::fast {
namespace {

// Rule 10.
double alibi_slope(int64_t head, int64_t heads) {
  const auto n = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(heads)));
  const double exponent = (head < n ? -8.0 * (head + 1) : -4.0 * (2 * (head - n) + 1)) / n;
  const double whole = std::floor(exponent);
  return std::ldexp(portable_exp((exponent - whole) * std::numbers::ln2), static_cast<int>(whole));
}

// It must not depend on the sample or the layout, which change no bit.
bool suits_integers(const Problem& problem, int64_t batch) {
  const auto is_narrow = [&](Port port) { return !problem.has(port) || size_of(problem.layout(port).type) <= 2; };
  return std::min(problem.queries[batch], problem.keys[batch]) >= 128 && problem.qk_dim >= 32 &&
         !problem.has_block_descale(Port::Q) && !problem.has_block_descale(Port::K) &&
         std::ranges::all_of(std::array{Port::Q, Port::K, Port::V, Port::DO}, is_narrow);
}

}  // namespace

void TransposedRows::load(const Matrix<double>& rows, const Problem& problem, int64_t batch) {
  measured_ = {};
  largest_ = {};
  norms_.resize(rows.rows());
  aligned_norms_.resize(rows.rows());
  for (int64_t key = 0; key < rows.rows(); ++key) {
    const Norms norms = norms_of(rows[key], resolution_of(problem));
    norms_[key] = norms.plain;
    aligned_norms_[key] = norms.aligned;
  }
  if (aligned_norms_ == norms_) aligned_norms_.clear();
  is_finite_ = std::ranges::all_of(norms_, [](double size) { return std::isfinite(size); });
  as_integers_ = takes_stored_rows_ && is_finite_ && suits_integers(problem, batch) && integers_.load(rows);
  if (as_integers_) return;
  panels_.reshape(rows.columns(), rows.rows());
  for (int64_t key = 0; key < rows.rows(); ++key) panels_.set_column(key, rows[key]);
}

void TransposedRows::multiply(const Matrix<double>& left, double factor, KeyRange keys, Matrix<double>& result) {
  result.reshape(left.rows(), keys.end - keys.begin);
  if (as_integers_) return integers_.multiply(left, factor, keys, result);
  scaled_left_.reshape(left.rows(), left.columns());
  for (int64_t row = 0; row < left.rows(); ++row) {
    std::ranges::transform(left[row], scaled_left_[row].begin(), [factor](double value) { return value * factor; });
  }
  vector_kernels().multiply_doubles({.rows = left.rows(),
                                     .columns = whole_panels<double>(result.columns()),
                                     .depth = left.columns(),
                                     .left = scaled_left_[0].data(),
                                     .left_row_stride = left.stride(),
                                     .left_depth_stride = 1,
                                     .right = panels_.at(0, keys.begin),
                                     .panel_stride = panels_.stride(),
                                     .result = result[0].data(),
                                     .result_stride = result.stride(),
                                     .accumulate = false});
}

Norms TransposedRows::largest_norms(KeyRange keys) const {
  if (keys.begin != measured_.begin || keys.end < measured_.end || !is_finite_) {
    measured_ = {keys.begin, keys.begin};
    largest_ = {};
  }
  const auto largest = [&](double so_far, std::span<const double> norms) {
    return std::max(so_far, vector_kernels().extremes(norms.subspan(measured_.end, keys.end - measured_.end)).highest);
  };
  if (keys.end > measured_.end) {
    largest_.plain = largest(largest_.plain, norms_);
    largest_.aligned = aligned_norms_.empty() ? largest_.plain : largest(largest_.aligned, aligned_norms_);
  }
  measured_ = keys;
  return largest_;
}

bool all_finite(const Matrix<double>& rows) {
  for (int64_t row = 0; row < rows.rows(); ++row) {
    if (!std::isfinite(dot(rows[row], rows[row]))) return false;
  }
  return true;
}

bool Scores::select(Head head) {
  const Problem& problem = inputs_.problem();
  const Head k_head{head.batch, problem.k_head_of(head.index)};
  head_ = head;
  factor_ = problem.scale * inputs_.head_descale(Port::Q, head) * inputs_.head_descale(Port::K, k_head);
  alibi_slope_ = problem.attributes().alibi_mask ? alibi_slope(head.index, problem.q_heads) : 0;
  if (k_head == k_head_) return false;
  k_head_ = k_head;
  keys_.reshape(problem.keys[head.batch], problem.qk_dim);
  inputs_.read_rows(Port::K, k_head, 0, 1, keys_);
  transposed_keys_.load(keys_, problem, head.batch);
  return true;
}

KeyRange Scores::multiply(int64_t first_row, int64_t rows, Matrix<double>& block, const Alteration& alter) {
  const Problem& problem = inputs_.problem();
  first_row_ = first_row;
  // Both edges of the band only ever move right.
  block_keys_ = {problem.visible_keys(head_.batch, first_row).begin / int64_t{kGroup} * int64_t{kGroup},
                 problem.visible_keys(head_.batch, first_row + rows - 1).end};
  queries_.reshape(rows, problem.qk_dim);
  inputs_.read_rows(Port::Q, head_, first_row, 1, queries_);
  for (int64_t row = 0; alter && row < rows; ++row) alter(queries_[row]);
  transposed_keys_.multiply(queries_, factor_, block_keys_, block);
  return block_keys_;
}

ScoreRow Scores::finish(int64_t row_in_block, Matrix<double>& block) {
  const Problem& problem = inputs_.problem();
  const int64_t query = first_row_ + row_in_block;
  ScoreRow row{.keys = problem.visible_keys(head_.batch, query)};
  row.first_column = row.keys.begin - block_keys_.begin;
  row.scores = keep_only(block[row_in_block], row.first_column, row.keys.end - row.keys.begin);

  if (const std::optional<float> cap = problem.attributes().softcap) apply_softcap(*cap, row.scores);
  if (problem.has(Port::Bias)) apply_bias(query, row);
  if (alibi_slope_ != 0) {
    for (int64_t key = row.keys.begin; key < row.keys.end; ++key) {
      row.scores[key - row.keys.begin] += static_cast<double>(key - query) * alibi_slope_;
    }
  }
  inputs_.hide_keys(head_, query, row.keys.begin, row.scores);
  row.extremes = vector_kernels().extremes(row.scores);
  return row;
}

void Scores::apply_softcap(double cap, std::span<double> scores) {
  tanh_values_.resize(scores.size());
  for (size_t at = 0; at < scores.size(); ++at) tanh_values_[at] = scores[at] / cap;
  vector_kernels().tanh(tanh_values_);
  for (size_t at = 0; at < scores.size(); ++at) scores[at] = cap * tanh_values_[at];
}

void Scores::apply_bias(int64_t query, const ScoreRow& row) {
  bias_.resize(row.scores.size());
  inputs_.read_columns(Port::Bias, head_, query, row.keys.begin, bias_);
  for (size_t at = 0; at < bias_.size(); ++at) row.scores[at] += bias_[at];
}

ScoreError Scores::error(int64_t row_in_block, const ScoreRow& row, double shift) const {
  // A key further below the shift has a weight that kMagnitudeFloor covers many times over.
  constexpr double kRelevantDepth = 64;
  const Problem& problem = inputs_.problem();
  const Norms q = norms_of(queries_[row_in_block], inputs_.type());
  const Norms k = transposed_keys_.largest_norms(row.keys);
  const double products = std::abs(factor_) * q.plain * k.plain;
  const double alignment = std::abs(factor_) * alignment_loss(q, k, problem.qk_dim, inputs_.type());
  // Kernels may add slope * key and leave out the term that is the same along the row.
  const double alibi = alibi_slope_ * static_cast<double>(first_row_ + row_in_block);
  const double depth = std::clamp(shift - row.extremes.lowest, 0.0, kRelevantDepth);
  const double size = 1 + std::abs(shift) + alibi;
  // An online softmax rescales its sums once per key tile, by an exponential of rounded maxima.
  const double rescalings = problem.is_backward() ? 0 : static_cast<double>(row.scores.size()) / 64;
  return {.score = (problem.qk_dim + kRoundingSteps) * products + alignment + rescalings * size +
                   kRoundingSteps * (size + depth + problem.attributes().softcap.value_or(0)),
          .query = products};
}

}  // namespace attest::fast
