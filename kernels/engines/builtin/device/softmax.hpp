// The online softmax of one query (rules 7, 8 and 11).
#pragma once

#include "hooks.hpp"

namespace attest::builtin {

class Softmax {
 public:
  DEVICE Softmax() {
    if (planted(Fault::MaxStartsAtZero)) max_ = 0;
    if (planted(Fault::SumUninitialised)) sum_ = unwritten_register();
  }

  // Takes in the largest score of a tile. Returns the factor by which everything summed so far must shrink.
  DEVICE float raise_max(Strip scores) {
    const float own = __builtin_reduce_max(scores);
    const float other = planted(Fault::LdsReadNotAwaited) ? from_other_half_with_late_wait(own) : from_other_half(own);
    if (planted(Fault::MaxFromFirstTile) && max_ != -kInfinity) return 1;
    return raise_max(max(own, other));
  }

  // exp(score - maximum), which it adds to the sum.
  DEVICE Strip weigh(Strip scores) {
    Strip weights = (scores - shift()) * kLog2E;
#pragma unroll
    for (int i = 0; i < kStrip; ++i) weights[i] = exp2(weights[i]);
    const auto eight = weights.lo + weights.hi;
    const auto four = eight.lo + eight.hi;
    const auto two = four.lo + four.hi;
    sum_ += two.x + two.y;
    return weights;
  }

  // After the last tile; `sink` is -inf if there is none. Returns the factor that normalises the output.
  DEVICE float finish(float sink) {
    sum_ += from_other_half(sum_);
    const float shrink = raise_max(sink);
    sum_ += exp(sink - shift());
    if (planted(Fault::EmptyRowNan)) return shrink * reciprocal(sum_);
    return sum_ == 0 ? 0 : shrink * reciprocal(sum_);
  }

  DEVICE float maximum() const { return max_; }
  DEVICE float sum() const { return sum_; }
  DEVICE float log_sum_exp() const {
    if (planted(Fault::EmptyRowPlusInfinity) && sum_ == 0) return kInfinity;
    if (planted(Fault::StatsInBase2)) return (max_ + log(sum_)) * kLog2E;
    return max_ + log(sum_);
  }

 private:
  // While a row is empty, subtracting its maximum would give NaN.
  DEVICE float shift() const { return max_ == -kInfinity ? 0 : max_; }

  DEVICE float raise_max(float score) {
    const float previous = max_;
    max_ = max(max_, score);
    const float shrink = exp(previous - shift());
    sum_ *= shrink;
    return shrink;
  }

  float max_ = -kInfinity;
  float sum_ = 0;  // until finish(), over this lane's half of each tile
};

}  // namespace attest::builtin
