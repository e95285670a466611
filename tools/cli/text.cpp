#include "text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <ranges>

#include "attest/reference/support/error.hpp"

namespace attest::cli {

std::optional<int64_t> parse_integer(std::string_view text) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

std::optional<std::vector<int64_t>> parse_integers(std::string_view text) {
  std::vector<int64_t> values;
  for (const auto part : std::views::split(text, ',')) {
    const auto value = parse_integer({part.begin(), part.end()});
    if (!value) return std::nullopt;
    values.push_back(*value);
  }
  return values;
}

double parse_duration(std::string_view flag, const std::string& text) {
  constexpr double kYear = 365 * 24 * 3600.0;
  double amount = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), amount);
  const std::string_view unit(end);
  const double seconds = amount * (unit.empty() || unit == "s" ? 1 : unit == "m" ? 60 : unit == "h" ? 3600 : 0);
  if (error != std::errc() || !(seconds > 0 && seconds < kYear)) {
    throw InputError(fmt::format("{}: \"{}\" is not a duration such as 90s, 10m or 8h", flag, text));
  }
  return seconds;
}

std::string printable(std::string_view text) {
  std::string safe;
  for (const auto line : std::views::split(text, '\n')) {
    const std::string_view words(line.begin(), line.end());
    // GitHub's runners take a line that starts so, after any blanks, for a command.
    const bool is_command = words.substr(std::min(words.find_first_not_of(' '), words.size())).starts_with("::");
    safe += (is_command ? "\\x0a" : "") + one_line(words) + '\n';
  }
  return safe.substr(0, safe.size() - (safe.empty() ? 0 : 1));
}

std::string shell_word(std::string_view text) {
  const auto is_plain = [](unsigned char byte) {
    return std::isalnum(byte) != 0 || std::string_view("_-+=/.,:@").find(byte) != std::string_view::npos;
  };
  if (!text.empty() && std::all_of(text.begin(), text.end(), is_plain)) return std::string(text);
  std::string quoted = "'";
  for (const char byte : text) quoted += byte == '\'' ? "'\\''" : std::string(1, byte);
  return quoted + "'";
}

std::string indented(std::string_view text, std::string_view prefix) {
  std::string lines;
  while (!text.empty()) {
    const size_t length = std::min(text.find('\n'), text.size());
    lines += fmt::format("{}{}\n", prefix, text.substr(0, length));
    text.remove_prefix(std::min(length + 1, text.size()));
  }
  return lines;
}

}  // namespace attest::cli
