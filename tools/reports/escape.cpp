#include "escape.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>

namespace attest::reports {
namespace {

bool is_continuation(unsigned char byte) { return (byte & 0xC0) == 0x80; }

// The length of the character that starts the text, or 0 if it is not UTF-8 or not allowed in XML.
size_t character_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  if (lead < 0x80) return lead >= ' ' || lead == '\n' || lead == '\t' ? 1 : 0;
  const size_t length = std::countl_one(lead);
  if (length < 2 || length > 4 || length > text.size()) return 0;
  char32_t code = lead & (0x7F >> length);
  for (const unsigned char byte : text.substr(1, length - 1)) {
    if (!is_continuation(byte)) return 0;
    code = code << 6 | (byte & 0x3F);
  }
  constexpr std::array<char32_t, 5> kLeast{0, 0, 0x80, 0x800, 0x10000};
  const bool excluded = (code >= 0xD800 && code <= 0xDFFF) || code == 0xFFFE || code == 0xFFFF || code > 0x10FFFF;
  return code < kLeast[length] || excluded ? 0 : length;
}

std::string with_entities(std::string_view text, std::string_view specials) {
  std::string safe;
  while (!text.empty()) {
    const size_t length = character_length(text);
    if (length == 0) {
      safe += "\xEF\xBF\xBD";
    } else if (specials.find(text.front()) != std::string_view::npos) {
      safe += fmt::format("&#{};", static_cast<int>(text.front()));
    } else {
      safe += text.substr(0, length);
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return safe;
}

}  // namespace

std::string xml_text(std::string_view text) { return with_entities(text, "<>&\"'"); }

std::string markdown_code(std::string_view text) {
  if (text.empty()) return "";
  std::string line(text);
  std::replace(line.begin(), line.end(), '\n', ' ');
  if (with_entities(line, "`|\\<>&") == line) return '`' + line + '`';
  // Markdown is still read between HTML tags.
  return "<code>" + with_entities(line, "`|\\<>&*_~[]!$:@#") + "</code>";
}

std::string one_line(std::string_view text) {
  std::string safe;
  for (const unsigned char byte : text) {
    safe += byte < 0x20 || byte == 0x7F ? fmt::format("\\x{:02x}", byte) : std::string(1, static_cast<char>(byte));
  }
  return safe;
}

std::string clipped(std::string_view text, size_t bytes) {
  if (text.size() <= bytes) return std::string(text);
  while (bytes > 0 && is_continuation(text[bytes])) --bytes;
  return std::string(text.substr(0, bytes)) + "...";
}

std::string counted(int64_t count, std::string_view noun) {
  return std::to_string(count) + " " + std::string(noun) + (count == 1 ? "" : "s");
}

}  // namespace attest::reports
