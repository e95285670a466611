// Text on its way from the command line and to the terminal.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "reports/escape.hpp"

namespace attest::cli {

using reports::one_line;

std::optional<int64_t> parse_integer(std::string_view text);
std::optional<std::vector<int64_t>> parse_integers(std::string_view text);  // with commas between them

// "90s", "10m", "8h" or plain seconds. Throws InputError naming `flag`.
double parse_duration(std::string_view flag, const std::string& text);

// Control characters but newline become \xNN, so that a file or an engine cannot drive the terminal.
std::string printable(std::string_view text);

// One word for a POSIX shell.
std::string shell_word(std::string_view text);

std::string indented(std::string_view text, std::string_view prefix);

}  // namespace attest::cli
