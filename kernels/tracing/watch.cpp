#include "attest/kernels/tracing/watch.hpp"

#include <fmt/format.h>

#include <charconv>
#include <optional>
#include <ranges>

#include "attest/reference/support/error.hpp"

namespace attest {
namespace {

using Text = std::string_view;

constexpr size_t kMaxItems = 64;

std::optional<uint32_t> number_in(Text text, int base = 10) {
  if (text.starts_with("0x")) {
    text.remove_prefix(2);
    base = 16;
  }
  uint32_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

// The parts before and after the last separator. Without one, the second is `otherwise`.
std::pair<Text, Text> cut(Text text, char separator, Text otherwise) {
  const size_t at = text.rfind(separator);
  return at == Text::npos ? std::pair(text, otherwise) : std::pair(text.substr(0, at), text.substr(at + 1));
}

Breakpoint parse_breakpoint(Text text) {
  const auto [file, line] = cut(text, ':', "");
  if (const auto number = number_in(line); number && !file.empty()) {
    return {.name = std::string(text), .file = std::string(file), .line = *number};
  }
  const auto [from, to] = cut(text, '-', text);
  const auto first = number_in(from, 16);
  const auto last = number_in(to, 16);
  if (first && last && *first <= *last) return {std::string(text), *first, *last};
  throw InputError(fmt::format("\"{}\" is not an address in hex, a range such as 0x100-0x120, or FILE:LINE", text));
}

Watch parse_lds(Text text) {
  const auto [start, length] = cut(text.substr(text.find(':') + 1), '+', "4");
  const auto first = number_in(start);
  const auto bytes = number_in(length);
  if (!first || !bytes || *bytes == 0 || *bytes % 4 != 0 || *bytes > Watch::kMaxLdsBytes) {
    throw InputError(
        fmt::format("\"{}\" is not lds:ADDRESS+BYTES, with a multiple of 4 bytes up to {}", text, Watch::kMaxLdsBytes));
  }
  return {std::string(text), Watch::Kind::Lds, *first, *bytes / 4};
}

Watch parse_watch(Text text) {
  using enum Watch::Kind;
  for (const auto& [name, kind, words] :
       {std::tuple("exec", Exec, 2U), {"vcc", Vcc, 2U}, {"m0", M0, 1U}, {"scc", Scc, 1U}}) {
    if (text == name) return {name, kind, 0, words};
  }
  if (text.starts_with("lds:")) return parse_lds(text);
  for (const auto& [letter, kind, limit] :
       {std::tuple('v', Vector, 256U), {'a', Accumulator, 256U}, {'s', Scalar, 102U}}) {
    if (!text.starts_with(letter)) continue;
    Text range = text.substr(1);
    if (range.starts_with('[') && range.ends_with(']')) range = range.substr(1, range.size() - 2);
    const auto [from, to] = cut(range, ':', range);
    const auto first = number_in(from);
    const auto last = number_in(to);
    if (first && last && *first <= *last && *last < limit) return {std::string(text), kind, *first, *last - *first + 1};
  }
  throw InputError(
      fmt::format("\"{}\" is none of v0 to v255, a0 to a255, s0 to s101, a range such as s[4:7], exec, vcc, m0, scc "
                  "and lds:0x100+64",
                  text));
}

template <class Item>
std::vector<Item> parse_list(Text list, Item (*parse)(Text)) {
  std::vector<Item> items;
  for (const auto item : std::views::split(list, ',')) {
    if (items.size() == kMaxItems) throw InputError(fmt::format("the list has more than {} items", kMaxItems));
    items.push_back(parse({item.begin(), item.end()}));
  }
  return items;
}

}  // namespace

std::string Watch::name_of_part(uint32_t part) const {
  if (kind == Kind::Lds) return fmt::format("lds:{:#x}", first + 4 * part);
  if (has_lanes() || kind == Kind::Scalar) return fmt::format("{}{}", name.front(), first + part);
  return count == 1 ? name : name + (part == 0 ? "_lo" : "_hi");
}

std::vector<Breakpoint> parse_breakpoints(Text list) { return parse_list(list, parse_breakpoint); }
std::vector<Watch> parse_watches(Text list) { return parse_list(list, parse_watch); }

}  // namespace attest
