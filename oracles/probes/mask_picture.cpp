#include "attest/oracles/probes/mask_picture.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace attest {

MaskPicture shrunk(const MaskPicture& picture, int64_t max_rows, int64_t max_columns) {
  MaskPicture small{picture.batch,
                    picture.head,
                    picture.queries,
                    picture.keys,
                    std::min(picture.rows, max_rows),
                    std::min(picture.columns, max_columns)};
  small.cells.resize(small.rows * small.columns);
  for (int64_t row = 0; row < picture.rows; ++row) {
    for (int64_t column = 0; column < picture.columns; ++column) {
      MaskCell& cell = small.at(row * small.rows / picture.rows, column * small.columns / picture.columns);
      cell = std::max(cell, picture.at(row, column));
    }
  }
  return small;
}

std::string draw(const MaskPicture& picture) {
  constexpr std::string_view kSymbols = " .#-+";
  std::string text =
      fmt::format("batch {}, head {}: {} queries down, {} keys across (# seen, . hidden, - missing, + extra)\n",
                  picture.batch, picture.head, picture.queries, picture.keys);
  for (int64_t row = 0; row < picture.rows; ++row) {
    for (int64_t column = 0; column < picture.columns; ++column) {
      text += kSymbols[static_cast<size_t>(picture.at(row, column))];
    }
    text += '\n';
  }
  return text;
}

}  // namespace attest
