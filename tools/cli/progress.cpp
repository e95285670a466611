#include "progress.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "attest/reference/support/time_left.hpp"
#include "text.hpp"

namespace attest::cli {

Progress::Progress() : on_terminal_(isatty(STDERR_FILENO) != 0) {}

bool Progress::is_due() const { return since_shown_.seconds() > (on_terminal_ ? 0.2 : 10); }

void Progress::show(double share_done, const std::string& news) {
  const double seconds = since_start_.seconds();
  const std::string left = describe_time_left(seconds, share_done);
  const std::string line = fmt::format("{:.0f} s{}{}: {}", seconds, left.empty() ? "" : ", ", left, news);
  clear();
  // A line that wraps cannot be rewritten.
  fmt::print(stderr, "{}", on_terminal_ ? printable(line).substr(0, 79) : printable(line) + '\n');
  showing_ = on_terminal_;
  since_shown_.lap();
}

void Progress::clear() {
  if (showing_) std::fputs("\r\x1b[K", stderr);
  showing_ = false;
}

}  // namespace attest::cli
