// The wanted and the observed mask of a head, and small pictures of the two.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace attest {

// In rising order of interest; a cell of a picture shows the most interesting pair that it covers.
enum class MaskCell : uint8_t {
  Unprobed,
  Hidden,   // neither wanted nor observed
  Visible,  // both
  Missing,  // wanted only
  Extra,    // observed only
};

inline bool is_wanted(MaskCell cell) { return cell == MaskCell::Visible || cell == MaskCell::Missing; }
inline bool is_observed(MaskCell cell) { return cell == MaskCell::Visible || cell == MaskCell::Extra; }
inline bool is_wrong(MaskCell cell) { return cell >= MaskCell::Missing; }

// `rows` by `columns` cells that together cover `queries` by `keys`.
struct MaskPicture {
  int64_t batch = 0;
  int64_t head = 0;
  int64_t queries = 0;
  int64_t keys = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  std::vector<MaskCell> cells;

  MaskCell& at(int64_t row, int64_t column) { return cells[row * columns + column]; }
  MaskCell at(int64_t row, int64_t column) const { return cells[row * columns + column]; }
};

MaskPicture shrunk(const MaskPicture& picture, int64_t max_rows, int64_t max_columns);

// A caption, then a line per row.
std::string draw(const MaskPicture& picture);

}  // namespace attest
