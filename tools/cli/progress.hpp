#pragma once

#include <string>

#include "attest/reference/support/stopwatch.hpp"

namespace attest::cli {

// A line on stderr: rewritten in place on a terminal, and added now and then to a log.
class Progress {
 public:
  Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { clear(); }

  bool is_due() const;
  void show(double share_done, const std::string& news);  // of the work since this was made
  void clear();                                           // before other output

 private:
  bool on_terminal_;
  bool showing_ = false;
  Stopwatch since_start_;
  Stopwatch since_shown_;
};

}  // namespace attest::cli
