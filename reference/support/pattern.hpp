#pragma once

#include <regex.h>

#include <string>
#include <string_view>

namespace attest {

// A POSIX extended regular expression, as grep -E takes it.
class Pattern {
 public:
  Pattern(const std::string& expression, const std::string& source);  // throws InputError, naming `source`
  Pattern(const Pattern&) = delete;
  Pattern& operator=(const Pattern&) = delete;
  ~Pattern() { regfree(&compiled_); }

  // A pattern that matches `text` as it stands.
  static std::string escaped(std::string_view text);

  bool found_in(const std::string& text) const { return regexec(&compiled_, text.c_str(), 0, nullptr, 0) == 0; }

 private:
  regex_t compiled_{};
};

}  // namespace attest
