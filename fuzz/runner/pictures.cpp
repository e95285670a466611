#include "attest/fuzz/runner/pictures.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "attest/oracles/tolerance.hpp"

namespace attest {
namespace {

constexpr int64_t kMaxRows = 32;
constexpr int64_t kMaxColumns = 64;

char error_level(double actual, double ratio) {
  if (ratio > 0 && std::isnan(actual)) return '6';
  return ratio <= 0.25 ? '0' : ratio <= 0.5 ? '1' : ratio <= 1 ? '2' : ratio <= 4 ? '3' : ratio <= 64 ? '4' : '5';
}

}  // namespace

Picture error_picture(const Problem& problem, const Expected& expected, const Numerics& numerics,
                      const TensorData& data, const Mismatch& mismatch) {
  const ExpectedTensor& tensor = expected.outputs.at(mismatch.port);
  const Layout& layout = problem.layout(mismatch.port);
  const Index4& worst = mismatch.index.value();
  const int64_t rows = layout.stored_rows(worst[0]);
  const int64_t height = std::min(rows, kMaxRows);
  const int64_t width = std::min(tensor.columns, kMaxColumns);
  Picture picture{Picture::Kind::Errors,
                  fmt::format("{}, batch {}, head {}: {} x {} elements", name_of(mismatch.port), worst[0], worst[1],
                              rows, tensor.columns),
                  std::vector(height, std::string(width, '.'))};

  Tolerance tolerance(problem, mismatch.port, expected, numerics, data);
  std::vector<double> actual(tensor.columns);
  tensor.for_each_row([&](int64_t position, int64_t batch, int64_t head, int64_t row) {
    if (batch != worst[0] || head != worst[1]) return;
    tolerance.select(position, batch, head, row);
    read_row(layout, data.at(layout.uid), batch, head, row, actual);
    for (int64_t column = 0; column < tensor.columns; ++column) {
      char& cell = picture.rows[row * height / rows][column * width / tensor.columns];
      cell = std::max(cell, error_level(actual[column], tolerance.ratio(column, actual[column])));
    }
  });
  return picture;
}

Picture mask_picture(const MaskPicture& mask) {
  const MaskPicture small = shrunk(mask, kMaxRows, kMaxColumns);
  Picture picture{
      Picture::Kind::Mask,
      fmt::format("batch {}, head {}: {} queries by {} keys", mask.batch, mask.head, mask.queries, mask.keys),
      std::vector(small.rows, std::string(small.columns, '.'))};
  for (int64_t row = 0; row < small.rows; ++row) {
    for (int64_t column = 0; column < small.columns; ++column) {
      picture.rows[row][column] = std::string_view(".hvmx").at(static_cast<size_t>(small.at(row, column)));
    }
  }
  return picture;
}

}  // namespace attest
