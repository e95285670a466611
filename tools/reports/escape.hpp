// Text from users and engines stays text in every report.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace attest::reports {

// For XML and HTML, in content or a quoted attribute. Bytes that XML cannot hold become U+FFFD.
std::string xml_text(std::string_view text);

// One line of code in GitHub's Markdown, safe in a table. As code it also cannot mention a user or link an issue.
std::string markdown_code(std::string_view text);

// Control characters, newline among them, become \xNN, so that a name can neither drive a terminal nor forge a line of
// a log.
std::string one_line(std::string_view text);

// At most `bytes` of it, and "..." if there was more.
std::string clipped(std::string_view text, size_t bytes);

// Such as "1 request" and "2 requests".
std::string counted(int64_t count, std::string_view noun);

}  // namespace attest::reports
