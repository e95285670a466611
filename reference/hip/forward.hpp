// The forward pass: one sweep over the visible keys with a running softmax.
#pragma once

#include "scores.hpp"

namespace attest::hip {

// Rule 12. No tile crosses the edge of a block.
DEVICE bool keeps_block(const Tensor& mask, Head head, int query, int key) {
  if (mask.data == 0) return true;
  return (global<unsigned char>(address_of(mask, head, query >> 7, key >> 10)) >> (key >> 7 & 7) & 1) != 0;
}

class Softmax {
 public:
  DEVICE explicit Softmax(double sink) : sink_(sink) {
#pragma unroll
    for (double& top : top_) top = -kInfinity;
  }

  // Takes in the maxima of a strip, and rescales what was summed against the old ones.
  template <class Sums>
  DEVICE void raise(const Strip& scores, Sums& sums) {
    double before[kLaneRows];
    bool moved = false;
#pragma unroll
    for (int row = 0; row < kLaneRows; ++row) {
      before[row] = maximum(row);
#pragma unroll
      for (int i = 0; i < Strip::kLaneColumns; ++i) top_[row] = max(top_[row], scores.get(row, i));
      top_[row] = row_max(top_[row]);
      moved |= maximum(row) != before[row];
    }
    if (!any_lane(moved)) return;
    double decay[kLaneRows];
#pragma unroll
    for (int row = 0; row < kLaneRows; ++row) {
      decay[row] = weight(before[row], row);
      sum_[row] *= decay[row];
    }
    sums.update([&](double sum, int row, int) { return sum * decay[row]; });
  }

  DEVICE void exponentiate(Strip& scores) {
    scores.update([&](double score, int row, int) {
      const double value = weight(score, row);
      sum_[row] += value;
      return value;
    });
  }

  DEVICE double maximum(int row) const { return max(top_[row], sink_); }
  DEVICE double sum_exp(int row) const { return row_sum(sum_[row]) + weight(sink_, row); }
  DEVICE double largest_weight(int row) const { return weight(top_[row], row); }

 private:
  DEVICE double weight(double score, int row) const { return exp(score - max(maximum(row), -__DBL_MAX__)); }

  const double sink_;
  double top_[kLaneRows];       // of the scores alone
  double sum_[kLaneRows] = {};  // of this lane's columns
};

// Rule 14.
DEVICE void round_weights(Strip& weights, const ForwardArguments& args) {
  const Format& format = args.scores.q.tensor.format;
  const double scale = value_of(args.scale_s, {});
  const double descale = value_of(args.descale_s, {});
  weights.update_in_turn([&](double e, int, int) { return decode(format, encode(format, e * scale)) * descale; });
}

template <class Word>
DEVICE void write_results(const ForwardArguments& args, const Share& share, const ScoreRows& rows,
                          const Softmax& softmax, const WeightedSum<Word>& o) {
  const Head head = share.head;
  const double gain = value_of(args.scores.dropout.scale, head) * value_of(args.descale_v, head_read_by(args.v, head));
  double factors[kLaneRows];
#pragma unroll
  for (int row = 0; row < kLaneRows; ++row) {
    const double sum = softmax.sum_exp(row);
    factors[row] = sum == 0 ? 0 : gain / sum;
    if (!rows.is_live(row) || quarter() != 0 || workgroup_y() != 0) continue;
    *row_of(args.stats, head, rows.query(row)) = sum == 0 ? -kInfinity : softmax.maximum(row) + log(sum);
    *row_of(args.max, head, rows.query(row)) = softmax.maximum(row);
    *row_of(args.sum_exp, head, rows.query(row)) = sum;
    *row_of(args.largest_weight, head, rows.query(row)) = softmax.largest_weight(row);
  }
  o.for_cells(args.o, head, share.first_row, rows.band.rows,
              [&](double& cell, int row, int i) { cell = factors[row] == 0 ? 0 : o.get(row, i) * factors[row]; });
}

template <class Word>
DEVICE void forward(const ForwardArguments& args) {
  struct Lds {
    Tile<Word, kOwnedRows> q;
    StreamTile<Word> stream[kTiling<Word>.slots()];
  };
  static_assert(sizeof(Lds) == kTiling<Word>.forward_lds());
  Lds& lds = *reinterpret_cast<Lds*>(dynamic_lds);
  const Share share(args.grid);
  const ScoreRows rows(args.scores, share.head, args.grid.heads, share.first_row);
  if (share.first_row >= rows.band.rows) return;
  OwnedRows<Word> q(lds.q, Rows(args.scores.q, share.head, rows.band.rows), share.first_row);
  const Rows k(args.scores.k, share.head, rows.band.columns);
  const Rows v(args.v, share.head, rows.band.columns);
  const Span keys = rows.band.seen_by(share.first_row, kOwnedRows);
  Softmax softmax(value_of(args.sink, share.head));
  WeightedSum<Word> o;
  OperandStream<Word> stream(lds.stream);
  // Announces the first tile of K from `key` on that the block mask keeps, and returns where it starts.
  const auto announce_keys = [&](int key) {
    while (key < keys.end && !keeps_block(args.block_mask, share.head, share.first_row, key)) key += kStreamRows;
    if (key < keys.end) stream.announce(window(k, key));
    return key;
  };

  // fp8 weights are rounded against the final maximum, which takes a sweep of its own.
  const bool rounds = args.scale_s.tensor.data != 0;
#pragma nounroll
  for (int sweeps_left = rounds ? 1 : 0; sweeps_left >= 0; --sweeps_left) {
#pragma nounroll
    for (int key = announce_keys(keys.first_tile()), next; key < keys.end; key = next) {
      const auto values = window(v, key, o.first_column());
      Strip strip = q.dot(k, key, stream, [&] {
        if (sweeps_left == 0) stream.announce(values);
      });
      rows.scale_and_cap(strip);
      rows.add_bias(strip, key);
      rows.mask(strip, key, -kInfinity);
      softmax.raise(strip, o);
      if (sweeps_left > 0) {
        next = announce_keys(key + kStreamRows);
        continue;
      }
      softmax.exponentiate(strip);
      if (rounds) round_weights(strip, args);
      rows.drop(strip, key, workgroup_y() == 0);
      const StreamTile<Word>& tile = stream.take(values);
      next = announce_keys(key + kStreamRows);
      o.add(strip, v, tile);
    }
  }
  write_results(args, share, rows, softmax, o);
}

}  // namespace attest::hip
