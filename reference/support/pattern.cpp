#include "attest/reference/support/pattern.hpp"

#include <fmt/format.h>

#include <array>

#include "attest/reference/support/error.hpp"

namespace attest {

Pattern::Pattern(const std::string& expression, const std::string& source) {
  const int error = regcomp(&compiled_, expression.c_str(), REG_EXTENDED | REG_NOSUB);
  if (error == 0) return;
  std::array<char, 128> cause{};
  regerror(error, &compiled_, cause.data(), cause.size());
  throw InputError(fmt::format("{}: \"{}\" is not a regular expression: {}", source, expression, cause.data()));
}

std::string Pattern::escaped(std::string_view text) {
  std::string pattern;
  for (const char letter : text) {
    if (std::string_view(R"(.[()*+?{|^$\)").find(letter) != std::string_view::npos) pattern += '\\';
    pattern += letter;
  }
  return pattern;
}

}  // namespace attest
