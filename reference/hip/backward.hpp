// The backward pass (rules 28-30). The weights of one block of scores go to the workspace, and three products take
// them from there. That makes five matrix products in all, and needs no atomic addition.
#pragma once

#include "scores.hpp"

namespace attest::hip {

DEVICE void row_terms(const RowTermArguments& args) {
  const Share share(args.grid);
  const int queries = global<Lengths>(args.lengths + share.head.batch * sizeof(Lengths)).queries;
#pragma nounroll
  for (int row = 0; row < kLaneRows; ++row) {
    const int query = share.first_row + owned_row(row);
    const double stats = query < queries ? element(args.stats, share.head, query) : kInfinity;
    const bool counts = abs(stats) != kInfinity;
    double dot = 0;
#pragma nounroll
    for (int column = quarter(); counts && column < args.o.columns; column += 4) {
      dot = fma(element(args.o.tensor, share.head, query, column), element(args.d_o.tensor, share.head, query, column),
                dot);
    }
    dot = row_sum(dot);
    if (query >= queries || quarter() != 0) continue;
    *row_of(args.e, share.head, query) = dot * value_of(args.dropout_scale_inverse, share.head);
    *row_of(args.sink_terms, share.head, query) = counts ? -exp(value_of(args.sink, share.head) - stats) * dot : 0;
  }
}

// Where this lane's elements of a strip begin in a block. Its neighbouring columns then move as one.
DEVICE double* lane_cells(const Array& block, Head head, int row, int first_column) {
  double* cells = row_of(block, head, row) + first_column + Strip::column(0);
  return static_cast<double*>(__builtin_assume_aligned(cells, kLaneRows * sizeof(double)));
}

DEVICE int lane_offset(int index) { return Strip::column(index) - Strip::column(0); }

DEVICE void write_strip(const Strip& strip, const Array& block, const Share& share, int first_column) {
#pragma unroll
  for (int row = 0; row < kLaneRows; ++row) {
    double* cells = lane_cells(block, share.head, share.first_row + owned_row(row), first_column);
#pragma unroll
    for (int i = 0; i < Strip::kLaneColumns; ++i) cells[lane_offset(i)] = strip.get(row, i);
  }
}

// Writes P*M*r, dS and G for one strip, given its dot products Q.K and dO.V.
class WeightWriter {
 public:
  DEVICE WeightWriter(const WeightArguments& args, const Share& share, const ScoreRows& rows)
      : args_(args), share_(share), rows_(rows), gain_(value_of(args.scores.dropout.scale, share.head)) {
#pragma unroll
    for (int row = 0; row < kLaneRows; ++row) {
      const double stats = rows.is_live(row) ? element(args.stats, share.head, rows.query(row)) : kInfinity;
      stats_[row] = stats == -kInfinity ? kInfinity : stats;  // either makes P zero
      e_[row] = rows.is_live(row) ? *row_of(args.e, share.head, rows.query(row)) : 0;
    }
  }

  DEVICE void write(Strip capped, Strip gradient, int key) const {
    const int column = key - args_.block.first_key;
    rows_.scale_and_cap(capped);
    Strip p = capped;
    rows_.add_bias(p, key);
    p.update([&](double score, int row, int) { return exp(score - stats_[row]) * gain_; });
    rows_.mask(p, key, 0);
    Strip kept = p;
    rows_.drop(kept, key, true);
    write_strip(kept, args_.kept_p, share_, column);

    gradient.update([&](double dot, int row, int i) {
      return p.get(row, i) == 0 ? 0 : fma(kept.get(row, i), dot, -p.get(row, i) * e_[row]);
    });
    if (args_.d_s.data != 0) write_strip(gradient, args_.d_s, share_, column);
    if (args_.scores.softcap != 0) {
      const double inverse = 1 / args_.scores.softcap;
      gradient.update([&](double d_s, int row, int i) {
        const double tanh = capped.get(row, i) * inverse;
        return d_s * fma(-tanh, tanh, 1);
      });
    }
    write_strip(gradient, args_.g, share_, column);
  }

 private:
  const WeightArguments& args_;
  const Share& share_;
  const ScoreRows& rows_;
  const double gain_;
  double stats_[kLaneRows];
  double e_[kLaneRows];
};

template <class Word>
DEVICE void weights(const WeightArguments& args) {
  struct Lds {
    Tile<Word, kOwnedRows> q;
    Tile<Word, kOwnedRows> d_o;
    StreamTile<Word> stream[kTiling<Word>.slots()];
  };
  static_assert(sizeof(Lds) == kTiling<Word>.weights_lds());
  Lds& lds = *reinterpret_cast<Lds*>(dynamic_lds);
  const Share share(args.grid);
  const int first_query = args.block.first_query + share.first_row;
  const ScoreRows rows(args.scores, share.head, args.grid.heads, first_query);
  if (args.d_s.data != 0) {
    // Unlike the products, the sum for dBias reads the whole block.
#pragma nounroll
    for (int column = 0; column < args.d_s.columns; column += kStreamRows) write_strip({}, args.d_s, share, column);
  }
  // Each square that holds a visible score is written whole, so the products need no mask in either direction.
  const Span keys =
      rows.band.seen_by(first_query, kOwnedRows).in_whole(kOwnedRows).within(args.block.first_key, args.g.columns);
  if (keys.begin >= keys.end) return;
  OwnedRows<Word> q(lds.q, Rows(args.scores.q, share.head, rows.band.rows), first_query);
  OwnedRows<Word> d_o(lds.d_o, Rows(args.d_o, share.head, rows.band.rows), first_query);
  const Rows k(args.scores.k, share.head, rows.band.columns);
  const Rows v(args.v, share.head, rows.band.columns);
  const WeightWriter writer(args, share, rows);
  OperandStream<Word> stream(lds.stream);
  stream.announce(window(k, keys.begin));
#pragma nounroll
  for (int key = keys.begin; key < keys.end; key += kStreamRows) {
    const Strip scores = q.dot(k, key, stream, [&] { stream.announce(window(v, key)); });
    const Strip gradient = d_o.dot(v, key, stream, [&] {
      if (key + kStreamRows < keys.end) stream.announce(window(k, key + kStreamRows));
    });
    writer.write(scores, gradient, key);
  }
}

// The weights of the owned rows for one tile of an operand, in squares that lie as they do in the block.
class WeightTile {
 public:
  DEVICE void fill(const Array& block, Head head, int first_row, int first_column, bool transposed) {
#pragma unroll
    for (int i = 0; i < kSquares; ++i) {
      const int row = first_row + i * kStreamRows;
      const double* corner =
          transposed ? row_of(block, head, first_column) + row : row_of(block, head, row) + first_column;
      squares_[i].fill(reinterpret_cast<Address>(corner), block.columns * sizeof(double));
    }
  }

  DEVICE Fragment fragment(int first_column, bool transposed) const {
    return squares_[wave_row() / kStreamRows].fragment(wave_row() % kStreamRows, first_column, transposed);
  }

 private:
  static constexpr int kSquares = kOwnedRows / kStreamRows;
  Tile<double, kStreamRows, kStreamRows> squares_[kSquares];
};

template <class Word>
DEVICE void product(const ProductArguments& args) {
  struct Slot {
    WeightTile weights;
    StreamTile<Word> operand;
  };
  using Lds = Slot[kTiling<Word>.slots()];
  static_assert(sizeof(Lds) == kTiling<Word>.product_lds());
  Stream stream(*reinterpret_cast<Lds*>(dynamic_lds));
  const Share share(args.grid);
  const bool transposed = args.transposed != 0;
  const Band forward_band = Band::of(args.mask, share.head.batch);
  const Band band = transposed ? forward_band.transposed() : forward_band;
  const int first_row = (transposed ? args.block.first_key : args.block.first_query) + share.first_row;
  const int first_column = transposed ? args.block.first_query : args.block.first_key;
  const Span columns =
      band.seen_by(first_row, kOwnedRows).within(first_column, transposed ? args.weights.rows : args.weights.columns);
  if (columns.begin >= columns.end) return;

  // Starting from the earlier blocks' sums lets all these loads fly at once; adding to them at the end would not.
  WeightedSum<Word> sums;
  sums.for_cells(args.sums, share.head, first_row, band.rows,
                 [&](double cell, int row, int i) { sums.set(row, i, cell); });
  const int group = args.weights.heads / args.grid.heads;
#pragma nounroll
  for (int member = 0; member < group; ++member) {
    const Head head{share.head.batch, share.head.index * group + member};
    const Rows rows(args.operand, head, band.columns);
    const auto contents = [&](int column) {
      return [&, column](Slot& slot) {
        slot.weights.fill(args.weights, head, share.first_row, column - first_column, transposed);
        slot.operand.fill(rows, column, sums.first_column());
      };
    };
    stream.announce(contents(columns.first_tile()));
#pragma nounroll
    for (int column = columns.first_tile(); column < columns.end; column += kStreamRows) {
      const Slot& slot = stream.take(contents(column));
      if (column + kStreamRows < columns.end) stream.announce(contents(column + kStreamRows));
#pragma nounroll
      for (int row = 0; row < kStreamRows; row += kEdge) {
        sums.add(Panel<kEdge>{slot.weights.fragment(row, transposed)}, rows, slot.operand, row);
      }
    }
  }
  sums.for_cells(args.sums, share.head, first_row, band.rows,
                 [&](double& cell, int row, int i) { cell = sums.get(row, i); });
}

}  // namespace attest::hip
