#include "attest/kernels/engines/aiter/table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "attest/reference/support/error.hpp"
#include "attest/reference/support/files.hpp"

namespace attest::aiter {
namespace {

constexpr uint64_t kMaxTableBytes = uint64_t{1} << 20;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
constexpr std::string_view kBlanks = " \t";

std::string trimmed(std::string_view text) {
  const size_t first = text.find_first_not_of(kBlanks);
  if (first == std::string_view::npos) return {};
  return std::string(text.substr(first, text.find_last_not_of(kBlanks) - first + 1));
}

std::string with_line_feeds(std::string_view content) {
  std::string text;
  for (size_t at = 0; at < content.size(); ++at) {
    if (!content.substr(at).starts_with("\r\n")) text += content[at] == '\r' ? '\n' : content[at];
  }
  return text;
}

// Line breaks stay, so that messages count lines as an editor does.
std::string without_block_comments(std::string_view content) {
  std::string text;
  for (size_t open = content.find("/*"); open != std::string_view::npos; open = content.find("/*")) {
    const size_t close = content.find("*/", open + 2);
    const size_t end = close == std::string_view::npos ? content.size() : close + 2;
    text.append(content.substr(0, open));
    text.append(std::count(content.begin() + open, content.begin() + end, '\n'), '\n');
    content.remove_prefix(end);
  }
  return text.append(content);
}

bool starts_comment(std::string_view line, size_t at) {
  if (line[at] == ';') return at == 0 || kBlanks.find(line[at - 1]) != std::string_view::npos;
  return line[at] == '#' || line.substr(at).starts_with("//");
}

// Empty for a line that holds nothing but blanks and a comment. Other blanks count, as they do for AITER.
std::vector<std::string> cells_of(std::string_view line) {
  std::vector<std::string> cells(1);
  bool quoted = false;
  size_t at = 0;
  for (; at < line.size() && (quoted || !starts_comment(line, at)); ++at) {
    if (line[at] == '"') {
      quoted = !quoted;
    } else if (line[at] == ',' && !quoted) {
      cells.emplace_back();
    } else {
      cells.back() += line[at];
    }
  }
  if (at < line.size()) cells.back().erase(cells.back().find_last_not_of(kBlanks) + 1);
  if (cells.size() == 1 && trimmed(cells.front()).empty()) cells.clear();
  return cells;
}

void check_header(const std::string& place, const std::vector<std::string>& columns) {
  for (const auto& [separator, name] : {std::pair{';', "semicolons"}, {'\t', "tabs"}, {'|', "bars"}}) {
    if (columns.size() > 1 || columns.front().find(separator) == std::string::npos) continue;
    throw InputError(fmt::format("{}: the columns are separated by {}; AITER's build needs commas", place, name));
  }
  if (std::ranges::find(columns, "co_name") == columns.end()) {
    throw InputError(fmt::format("{}: co_name: the table has no such column; this line is read as its header", place));
  }
}

TableRow make_row(const std::string& place, const std::vector<std::string>& columns, std::vector<std::string> cells) {
  if (cells.size() > columns.size()) {
    throw InputError(fmt::format("{}: {} cells under {} columns", place, cells.size(), columns.size()));
  }
  cells.resize(columns.size());
  std::map<std::string, std::string> named;
  for (size_t at = 0; at < columns.size(); ++at) named.emplace(columns[at], std::move(cells[at]));
  return {place, std::move(named)};
}

}  // namespace

const std::string& TableRow::text(const std::string& column) const {
  const auto found = cells_.find(column);
  if (found == cells_.end()) throw InputError(fmt::format("{}: {}: the table has no such column", place_, column));
  return found->second;
}

int TableRow::number(const std::string& column) const {
  const std::string cell = trimmed(text(column));
  if (cell.empty()) return 0;
  double value = 0;  // a spreadsheet may write 128 as 128.0
  const auto [end, error] = std::from_chars(cell.data(), cell.data() + cell.size(), value);
  if (error != std::errc{} || end != cell.data() + cell.size() || value != std::trunc(value) ||
      std::abs(value) > INT32_MAX) {
    throw InputError(fmt::format("{}: {}: '{}' is not a 32-bit integer", place_, column, cell));
  }
  return static_cast<int>(value);
}

int TableRow::positive(const std::string& column) const {
  const int value = number(column);
  if (value <= 0) throw InputError(fmt::format("{}: {}: {} is not positive", place_, column, value));
  return value;
}

std::string TableRow::content() const {
  std::string text;
  for (const auto& [column, cell] : cells_) text += fmt::format("\"{}\"=\"{}\"", column, cell);
  return text;
}

std::vector<TableRow> parse_table(std::string_view content, const std::string& file) {
  if (content.starts_with(kByteOrderMark)) content.remove_prefix(kByteOrderMark.size());
  if (content.find('\0') != std::string_view::npos) {
    throw InputError(fmt::format("{}: holds zero bytes, as UTF-16 does; AITER's build needs UTF-8", file));
  }
  const std::string text = without_block_comments(with_line_feeds(content));
  std::vector<std::string> columns;
  std::vector<TableRow> rows;
  for (size_t begin = 0, line = 1; begin < text.size(); ++line) {
    const size_t end = std::min(text.find('\n', begin), text.size());
    std::vector<std::string> cells = cells_of(std::string_view(text).substr(begin, end - begin));
    begin = end + 1;
    if (cells.empty()) continue;
    const std::string place = fmt::format("{}:{}", file, line);
    if (columns.empty()) {
      check_header(place, cells);
      columns = std::move(cells);
    } else {
      rows.push_back(make_row(place, columns, std::move(cells)));
    }
  }
  if (columns.empty()) throw InputError(fmt::format("{}: the table is empty: it has no header", file));
  return rows;
}

std::vector<TableRow> read_table(const std::filesystem::path& file) {
  return parse_table(read_file(file, kMaxTableBytes), file.string());
}

}  // namespace attest::aiter
