#include "attest/oracles/fast/gradient_sums.hpp"

namespace attest::fast {

void KeyGradient::begin_query_head(Head head, int64_t keys, bool is_alone) {
  if (head != head_) {
    end_group();
    head_ = head;
    keys_ = keys;
    is_alone_ = is_alone;
    if (error_terms_) {
      if (!is_alone) terms_.reset(keys, output_->columns);
      tallies_.assign(keys, {});
    }
  }
  sums_.reset(keys, output_->columns, error_terms_ ? Terms::All : Terms::None);
}

void KeyGradient::end_query_head(const Operand& operand, double unit, std::span<const WeightSummary> summaries,
                                 bool specified) {
  if (keys_ == 0) return;
  const int64_t first = output_.position_of(head_, 0);
  for (int64_t key = 0; key < keys_; ++key) {
    const std::span<double> total = output_->row(first + key);
    const std::span<const double> part = sums_.values[key];
    for (size_t x = 0; x < total.size(); ++x) total[x] += specified ? part[x] : NAN;
    if (!error_terms_) continue;
    // With no other head to wait for, a row's terms are stored while they are in the cache.
    if (is_alone_) terms_.reset(1, output_->columns);
    terms_.add_product(is_alone_ ? 0 : key, {sums_, key, operand, unit, 1}, summaries[key], part);
    if (is_alone_) terms_.store(output_->terms, first + key);
  }
}

void KeyGradient::end_group() {
  if (error_terms_ && keys_ > 0 && !is_alone_) terms_.store(output_->terms, output_.position_of(head_, 0));
  head_ = {};
  keys_ = 0;
}

BroadcastGradient::BroadcastGradient(const Problem& problem, Expected& expected, Port port, bool error_terms)
    : tensor_(find_output(expected, port)), error_terms_(error_terms && tensor_ != nullptr) {
  if (tensor_ != nullptr) shape_ = problem.layout(port).shape;
  if (!error_terms_) return;
  allocate_terms(*tensor_, {&ErrorTerms::magnitude, &ErrorTerms::underflow, &ErrorTerms::cancellation});
  terms_.reset(tensor_->row_count(), tensor_->columns);
}

void BroadcastGradient::add(Index4 at, double value, const WeightSummary& weight) {
  for (size_t axis = 0; axis < at.size(); ++axis) at[axis] = shape_[axis] == 1 ? 0 : at[axis];
  const int64_t position = (at[0] * shape_[1] + at[1]) * shape_[2] + at[2];
  tensor_->row(position)[at[3]] += value;
  if (error_terms_) terms_.add_element(position, at[3], value, weight);
}

void BroadcastGradient::finish() {
  if (error_terms_) terms_.store(tensor_->terms, 0);
}

}  // namespace attest::fast
