#include "attest/reference/support/near_miss.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <numeric>
#include <vector>

#include "attest/reference/support/json.hpp"

namespace attest {
namespace {

int folded(unsigned char letter) { return letter == '-' ? '_' : std::tolower(letter); }

// Swapping two neighbours is one edit.
size_t edit_distance(std::string_view a, std::string_view b) {
  const auto same = [&](size_t i, size_t j) { return folded(a[i - 1]) == folded(b[j - 1]); };
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<size_t> above = row;
  std::vector<size_t> two_above = row;
  for (size_t i = 1; i <= a.size(); ++i) {
    two_above.swap(above);
    above.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({above[j] + 1, row[j - 1] + 1, above[j - 1] + (same(i, j) ? 0 : 1)});
      if (i > 1 && j > 1 && same(i, j - 1) && same(i - 1, j)) row[j] = std::min(row[j], two_above[j - 2] + 1);
    }
  }
  return row.back();
}

}  // namespace

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lower;
}

std::optional<std::string> near_miss(std::string_view typed, std::span<const std::string> names, size_t most_edits) {
  if (std::ranges::find(names, typed) != names.end()) return std::nullopt;
  constexpr size_t kLongestName = 256;  // the distance takes quadratic time
  if (typed.size() > kLongestName) return std::nullopt;
  std::optional<std::string> nearest;
  // Two edits turn a short word into any other.
  size_t limit = (typed.size() < 6 ? std::min<size_t>(most_edits, 1) : most_edits) + 1;
  for (const std::string& name : names) {
    if (std::max(name.size(), typed.size()) - std::min(name.size(), typed.size()) >= limit) continue;
    if (const size_t distance = edit_distance(typed, name); distance < limit) {
      nearest = name;
      limit = distance;
    }
  }
  return nearest;
}

std::string did_you_mean(std::string_view typed, std::span<const std::string> names) {
  const std::optional<std::string> meant = near_miss(typed, names);
  return meant ? fmt::format("; did you mean \"{}\"?", *meant) : "";
}

void refuse_near_misses(const JsonField& object, std::initializer_list<std::string_view> keys) {
  const std::vector<std::string> names(keys.begin(), keys.end());
  for (const auto& [key, field] : object.members()) {
    if (const std::string hint = did_you_mean(key, names); !hint.empty()) field.fail("unknown key" + hint);
  }
}

}  // namespace attest
