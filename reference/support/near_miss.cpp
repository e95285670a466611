#include "attest/reference/support/near_miss.hpp"

#include <algorithm>
#include <cctype>
#include <numeric>
#include <utility>
#include <vector>

namespace attest {
namespace {

int folded(unsigned char letter) { return letter == '-' ? '_' : std::tolower(letter); }

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t at = 1; at < row.size(); ++at) {
      const size_t replaced = diagonal + (folded(letter) == folded(b[at - 1]) ? 0 : 1);
      diagonal = std::exchange(row[at], std::min({row[at] + 1, row[at - 1] + 1, replaced}));
    }
  }
  return row.back();
}

}  // namespace

std::optional<std::string> near_miss(std::string_view typed, std::span<const std::string> names) {
  if (std::ranges::find(names, typed) != names.end()) return std::nullopt;
  std::optional<std::string> nearest;
  size_t limit = typed.size() < 6 ? 2 : 3;  // two edits turn a short word into any other
  for (const std::string& name : names) {
    if (const size_t distance = edit_distance(typed, name); distance < limit) {
      nearest = name;
      limit = distance;
    }
  }
  return nearest;
}

}  // namespace attest
