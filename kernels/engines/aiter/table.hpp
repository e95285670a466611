// The CSV tables that list AITER's kernels.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace attest::aiter {

// The accessors throw InputError with the file, the line and the column.
class TableRow {
 public:
  TableRow(std::string place, std::map<std::string, std::string> cells)
      : place_(std::move(place)), cells_(std::move(cells)) {}

  const std::string& place() const { return place_; }  // "file:line"
  bool has(const std::string& column) const { return cells_.contains(column); }
  const std::string& text(const std::string& column) const;
  int number(const std::string& column) const;  // an empty cell is 0, as in AITER's build
  int positive(const std::string& column) const;
  std::string content() const;  // the same for two rows exactly if their cells are, column by column

 private:
  std::string place_;
  std::map<std::string, std::string> cells_;
};

// Takes what AITER's build takes: a byte order mark, any line ends, quoted cells, and comments after #, ; or // or
// between
// /* and */. `file` is for messages.
std::vector<TableRow> parse_table(std::string_view content, const std::string& file);
std::vector<TableRow> read_table(const std::filesystem::path& file);

}  // namespace attest::aiter
