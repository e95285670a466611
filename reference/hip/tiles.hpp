// Operands in LDS, and the two matrix products made from them.
#pragma once

#include "elements.hpp"

namespace attest::hip {

// This wave's first row and this lane's rows, among those that the workgroup owns.
DEVICE int wave_row() { return static_cast<uint32_t>(thread_id()) / kWaveSize * kEdge; }
DEVICE int owned_row(int index) { return wave_row() + fragment_row(index); }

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

template <class Word>
inline constexpr Tiling kTiling{kWaveSize, sizeof(Word)};

template <class Word>
inline constexpr int kTileColumns = kTiling<Word>.columns();

// Filling a tile only starts its copies; see Stream.
template <class Word, int kRows, int kColumns = kTileColumns<Word>>
class Tile {
 public:
  // Takes the window of `rows` that starts at this row and column. What lies outside them becomes 0 and is not read.
  DEVICE void fill(const Rows& rows, int first_row, int first_column) {
    const int column = first_column + own_column();
    const bool vectorised = sizeof(Word) == 2 && rows.operand.vectorised;
    if (vectorised && !rows.is_paged() && first_row + kRows <= rows.count && column < rows.operand.columns) {
      return fill(rows.address(first_row) + first_column * sizeof(Word), rows.operand.tensor.row_stride);
    }
    if (column >= rows.operand.columns + 2 * kEdge) return;  // no product reaches this far
#pragma nounroll
    for (int row = own_row(); row < kRows; row += kRowStep) {
      const bool is_live = first_row + row < rows.count && column < rows.operand.columns;
      if (!is_live || !vectorised) own_run(row) = 0;
      if (!is_live) continue;
      const Address start = rows.address(first_row + row) + column * rows.operand.tensor.column_stride;
      vectorised ? start_copy(own_run(row), start) : convert_run(row, rows, first_row + row, start, column);
    }
  }

  // Takes whole rows of aligned words.
  DEVICE void fill(Address corner, int64_t row_stride) {
    Address source = corner + own_row() * row_stride + own_column() * sizeof(Word);
#pragma unroll
    for (int row = 0; row < kRows; row += kRowStep, source += kRowStep * row_stride) {
      start_copy(own_run(row + own_row()), source);
    }
  }

  // Of the tile, or of its transpose.
  DEVICE Fragment fragment(int first_row, int first_column, bool transposed = false) const {
    const int row_step = transposed ? 1 : kPitch;
    const int column_step = transposed ? kPitch : 1;
    const Word* corner =
        words_ + (first_row + fragment_row(0)) * row_step + (first_column + fragment_column(0)) * column_step;
    Fragment fragment;
#pragma unroll
    for (int i = 0; i < 4 * kLaneRows; ++i) {
      fragment.rows[i / 4][i % 4] = corner[(fragment_row(i / 4) - fragment_row(0)) * row_step +
                                           (fragment_column(i % 4) - fragment_column(0)) * column_step];
    }
    return fragment;
  }

 private:
  // A thread fills one run of columns in every kRowStep-th row.
  static constexpr int kRun = kRunBytes / sizeof(Word);
  static constexpr uint32_t kRuns = kColumns / kRun;
  static constexpr int kRowStep = kThreads / kRuns;
  static constexpr int kPitch = kColumns + kRun;

  DEVICE static int own_row() { return thread_id() / kRuns; }
  DEVICE static int own_column() { return thread_id() % kRuns * kRun; }
  DEVICE Run& own_run(int row) { return reinterpret_cast<Run&>(words_[row * kPitch + own_column()]); }

  DEVICE void convert_run(int row, const Rows& rows, int source_row, Address start, int column) {
    const Operand& operand = rows.operand;
    const Tensor& tensor = operand.tensor;
#pragma nounroll
    for (int i = 0; i < min(kRun, operand.columns - column); ++i) {
      double value = load(tensor.format, start + i * tensor.column_stride);
      if (sizeof(Word) == 8) value *= rows.descale(source_row, column + i);
      // CDNA cannot narrow a double to 16 bits in one step. Both steps are exact.
      words_[row * kPitch + own_column() + i] = sizeof(Word) == 2 ? Word(float(value)) : Word(value);
    }
  }

  alignas(kRunBytes) Word words_[kRows * kPitch];
};

template <class Word>
using StreamTile = Tile<Word, kStreamRows>;

// Slots of LDS that the workgroup fills and reads in turn. With two, the next is filled while the last is read.
// Each `take` must follow an `announce` of the same contents, and one of the two calls `fill` with a slot.
template <class Slot, int kSlots>
class Stream {
 public:
  DEVICE explicit Stream(Slot (&slots)[kSlots]) : slots_(slots) {}

  template <class Fill>
  DEVICE void announce(Fill fill) {
    if constexpr (kSlots == 2) fill(slots_[current_ ^ 1]);
  }

  // Completes the workgroup's other copies too.
  template <class Fill>
  DEVICE const Slot& take(Fill fill) {
    if constexpr (kSlots == 2) {
      current_ ^= 1;
    } else {
      barrier();
      fill(slots_[0]);
    }
    await_copies();
    barrier();
    return slots_[current_];
  }

 private:
  Slot* const slots_;
  int current_ = 0;
};

template <class Word>
using OperandStream = Stream<StreamTile<Word>, kTiling<Word>.slots()>;

// What fills a tile of an OperandStream.
DEVICE auto window(const Rows& rows, int first_row, int first_column = 0) {
  return [=, &rows](auto& tile) { tile.fill(rows, first_row, first_column); };
}

// The rows of an operand that the workgroup owns. They stay in LDS if they fit, and are staged in pieces if not.
template <class Word>
class OwnedRows {
 public:
  DEVICE OwnedRows(Tile<Word, kOwnedRows>& tile, const Rows& rows, int first_row)
      : tile_(tile), rows_(rows), first_row_(first_row) {}

  // The dot product of each with each of the kStreamRows rows of `other` from `first`, whose first window has been
  // announced. Calls `announce_next` as soon as the stream is free for what follows.
  template <class Announce>
  DEVICE Strip dot(const Rows& other, int first, OperandStream<Word>& stream, Announce announce_next) {
    const int columns = rows_.operand.columns;
    Strip sums;
#pragma nounroll
    for (int column = 0; column < columns; column += kTileColumns<Word>) {
      if (!staged_) {
        barrier();
        tile_.fill(rows_, first_row_, column);
      }
      const StreamTile<Word>& piece = stream.take(window(other, first, column));
      const int next = column + kTileColumns<Word>;
      next < columns ? stream.announce(window(other, first, next)) : announce_next();
      const int width = min(columns, next) - column;
#pragma nounroll
      for (int step = 0; step < width; step += kEdge) {
        const Fragment left = tile_.fragment(wave_row(), step);
#pragma unroll
        for (int i = 0; i < Strip::kFragments; ++i) {
          multiply_add(sums.fragments[i], left, piece.fragment(i * kEdge, step));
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

  // Adds the rows of a tile from `first_row`, as many as there are weights.
  template <int kCount>
  DEVICE void add(const Panel<kCount>& weights, const Rows& rows, const StreamTile<Word>& tile, int first_row = 0) {
#pragma unroll
    for (int target = 0; target < this->kFragments; ++target) {
      // Two fragments go without a branch, so that the loads of one overlap the products of the other.
      if (target % 2 == 0 && first_column() + target * kEdge >= rows.operand.columns) break;
#pragma unroll
      for (int i = 0; i < weights.kFragments; ++i) {
        multiply_add(this->fragments[target], weights.fragments[i],
                     tile.fragment(target * kEdge, first_row + i * kEdge, true));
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
