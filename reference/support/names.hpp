// Two-way look-up in a table of names that is indexed by an enum.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string_view>

namespace attest {

template <class Enum, size_t N>
constexpr std::optional<Enum> enum_named(const std::array<std::string_view, N>& names, std::string_view name) {
  for (size_t index = 0; index < N; ++index) {
    if (names[index] == name) return static_cast<Enum>(index);
  }
  return std::nullopt;
}

template <class Enum, size_t N>
constexpr std::array<Enum, N> enum_values() {
  std::array<Enum, N> values{};
  for (size_t index = 0; index < N; ++index) values[index] = static_cast<Enum>(index);
  return values;
}

}  // namespace attest
