// Operands in LDS, and the two matrix products made from them.
#pragma once

#include "elements.hpp"

namespace attest::hip {

// This lane's row among those that the workgroup owns.
DEVICE int owned_row(int index) { return static_cast<uint32_t>(thread_id()) / kWaveSize * kEdge + fragment_row(index); }

// A wave's 16 rows of a matrix, held in registers.
template <int kColumns>
struct Panel {
  static constexpr int kFragments = kColumns / kEdge;
  static constexpr int kLaneColumns = 4 * kFragments;

  DEVICE static int column(int index) { return (index >> 2) * kEdge + fragment_column(index & 3); }
  DEVICE double get(int row, int index) const { return fragments[index / 4].rows[row][index % 4]; }
  DEVICE void set(int row, int index, double value) { fragments[index / 4].rows[row][index % 4] = value; }

  // Replaces each element by change(element, the lane's row, the lane's column).
  template <class Change>
  DEVICE void update(Change change) {
#pragma unroll
    for (int i = 0; i < kLaneRows * kLaneColumns; ++i) {
      const int row = i / kLaneColumns;
      const int index = i % kLaneColumns;
      set(row, index, change(get(row, index), row, index));
    }
  }

  // The same with one copy of a long `change`. Registers cannot be indexed, so the elements rotate past it.
  template <class Change>
  DEVICE void update_in_turn(Change change) {
#pragma nounroll
    for (uint32_t turn = 0; turn < kLaneRows * kLaneColumns; ++turn) {
      const double changed = change(get(0, 0), turn / kLaneColumns, turn % kLaneColumns);
      update([&](double, int row, int index) {
        if (index + 1 < kLaneColumns) return get(row, index + 1);
        return row + 1 < kLaneRows ? get(row + 1, 0) : changed;
      });
    }
  }

  Fragment fragments[kFragments] = {};
};

using Strip = Panel<kStreamRows>;  // of scores or weights

DEVICE double widen(double word) { return word; }
DEVICE double widen(uint32_t word) { return from_high_word(word); }

template <class Word>
inline constexpr int kTileColumns = tile_columns(sizeof(Word));

template <class Word, int kRows>
class Tile {
 public:
  // Takes the window of `rows` that starts at this row and column. What lies outside them becomes 0 and is not read.
  DEVICE void stage(const Rows& rows, int first_row, int first_column) {
    const int column = first_column + own_column();
    if (column >= rows.operand.columns) {
      if (column < rows.operand.columns + kEdge) clear();
    } else if (sizeof(Word) == 4 && rows.operand.vectorised) {
#pragma nounroll
      for (int row = 0; row < kRows; row += kStreamRows) stage_vectors(rows, first_row, row, column);
    } else {
      stage_elements(rows, first_row, column);
    }
  }

  // For a product along the columns, whose order does not matter. This one has no bank conflicts.
  DEVICE Fragment along_columns(int first_row, int first_column) const {
    return gather(
        [&](int row, int i) { return words_[first_row + fragment_row(row)][first_column + quarter() + 4 * i]; });
  }

  DEVICE Fragment transposed(int first_row, int first_column) const {
    return gather(
        [&](int row, int i) { return words_[first_row + fragment_column(i)][first_column + fragment_row(row)]; });
  }

 private:
  // A thread stages a run of columns in every kRowStep-th row.
  static constexpr int kRun = 8;
  static constexpr uint32_t kRuns = kTileColumns<Word> / kRun;
  static constexpr int kRowStep = kThreads / kRuns;
  using Run = Vector<double, kRun>;

  DEVICE static int own_row() { return thread_id() / kRuns; }
  DEVICE static int own_column() { return thread_id() % kRuns * kRun; }

  template <class Read>
  DEVICE static Fragment gather(Read read) {
    Fragment fragment;
#pragma unroll
    for (int i = 0; i < 4 * kLaneRows; ++i) fragment.rows[i / 4][i % 4] = widen(read(i / 4, i % 4));
    return fragment;
  }

  DEVICE void put(int row, const Run& run) {
    auto* words = static_cast<Word*>(__builtin_assume_aligned(&words_[row][own_column()], 16));
#pragma unroll
    for (int i = 0; i < kRun; ++i) words[i] = sizeof(Word) == 4 ? Word(high_word(run[i])) : Word(run[i]);
  }

  DEVICE void clear() {
#pragma nounroll
    for (int row = own_row(); row < kRows; row += kRowStep) put(row, 0);
  }

  // All loads are issued before the first is used.
  DEVICE void stage_vectors(const Rows& rows, int first_row, int tile_row, int column) {
    constexpr int kLoads = kStreamRows / kRowStep;
    Vector<uint32_t, kRun / 2> bits[kLoads] = {};
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
      const int row = first_row + tile_row + own_row() + i * kRowStep;
      if (row < rows.count) bits[i] = global<Vector<uint32_t, kRun / 2>>(rows.address(row) + 2 * column);
    }
    const auto convert = [&]<class T>(T) {
#pragma unroll
      for (int i = 0; i < kLoads; ++i) {
        const auto floats = __builtin_convertvector(bit_cast<Vector<T, kRun>>(bits[i]), Vector<float, kRun>);
        put(tile_row + own_row() + i * kRowStep, __builtin_convertvector(floats, Run));
      }
    };
    rows.operand.tensor.format.mantissa_bits == 7 ? convert(__bf16{}) : convert(_Float16{});
  }

  DEVICE void stage_elements(const Rows& rows, int first_row, int column) {
    const Tensor& tensor = rows.operand.tensor;
#pragma nounroll
    for (int row = own_row(); row < kRows; row += kRowStep) {
      put(row, 0);
      if (first_row + row >= rows.count) continue;
      const Address start = rows.address(first_row + row) + column * tensor.column_stride;
#pragma nounroll
      for (int i = 0; i < min(kRun, rows.operand.columns - column); ++i) {
        const double value = load(tensor.format, start + i * tensor.column_stride);
        words_[row][own_column() + i] = sizeof(Word) == 4 ? Word(high_word(value)) : Word(value);
      }
    }
  }

  alignas(16) Word words_[kRows][tile_pitch(sizeof(Word))];
};

template <class Word>
using StreamTile = Tile<Word, kStreamRows>;

// The rows of an operand that the workgroup owns. They stay in LDS if they fit, and are staged in pieces if not.
template <class Word>
class OwnedRows {
 public:
  DEVICE OwnedRows(Tile<Word, kOwnedRows>& tile, const Rows& rows, int first_row)
      : tile_(tile), rows_(rows), first_row_(first_row) {}

  // The dot product of each with each of the kStreamRows rows of `other` from `first`.
  DEVICE Strip dot(const Rows& other, int first, StreamTile<Word>& stream) {
    const int columns = rows_.operand.columns;
    const int wave_row = owned_row(0) - fragment_row(0);
    Strip sums;
#pragma nounroll
    for (int column = 0; column < columns; column += kTileColumns<Word>) {
      barrier();
      if (!staged_) tile_.stage(rows_, first_row_, column);
      stream.stage(other, first, column);
      barrier();
      const int width = min(columns - column, kTileColumns<Word>);
#pragma nounroll
      for (int step = 0; step < width; step += kEdge) {
        const Fragment left = tile_.along_columns(wave_row, step);
#pragma unroll
        for (int i = 0; i < Strip::kFragments; ++i) {
          multiply_add(sums.fragments[i], left, stream.along_columns(i * kEdge, step));
        }
      }
    }
    staged_ = columns <= kTileColumns<Word>;
    return sums;
  }

 private:
  Tile<Word, kOwnedRows>& tile_;
  const Rows rows_;
  const int first_row_;
  bool staged_ = false;
};

// The workgroup's run of columns of a sum of weighted rows.
template <class Word>
struct WeightedSum : Panel<kTileColumns<Word>> {
  DEVICE static int first_column() { return workgroup_y() * kTileColumns<Word>; }

  DEVICE static void stage(const Rows& rows, int first, StreamTile<Word>& stream) {
    barrier();
    stream.stage(rows, first, first_column());
    barrier();
  }

  // Adds the rows that were staged.
  DEVICE void add(const Strip& weights, const Rows& rows, const StreamTile<Word>& stream) {
#pragma unroll
    for (int target = 0; target < this->kFragments; ++target) {
      if (first_column() + target * kEdge >= rows.operand.columns) break;
#pragma unroll
      for (int i = 0; i < Strip::kFragments; ++i) {
        multiply_add(this->fragments[target], weights.fragments[i], stream.transposed(i * kEdge, target * kEdge));
      }
    }
  }

  // Calls visit(the array's element, the lane's row, the lane's column) in the owned rows below `end_row`.
  template <class Visit>
  DEVICE static void for_cells(const Array& array, Head head, int first_row, int end_row, Visit visit) {
    const int width = static_cast<int>(array.columns) - first_column();
#pragma unroll
    for (int row = 0; row < kLaneRows; ++row) {
      if (first_row + owned_row(row) >= end_row) continue;
      double* cells = row_of(array, head, first_row + owned_row(row)) + first_column();
#pragma unroll
      for (int i = 0; i < WeightedSum::kLaneColumns; ++i) {
        if (WeightedSum::column(i) < width) visit(cells[WeightedSum::column(i)], row, i);
      }
    }
  }
};

}  // namespace attest::hip
