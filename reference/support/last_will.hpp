#pragma once

#include <sys/types.h>

#include <string>

namespace attest {

// A shell command that runs if this process ends while the object lives, as after Ctrl-C or SIGKILL, when no destructor
// does. A process in a session of its own waits for that.
class LastWill {
 public:
  LastWill(const std::string& command, const std::string& argument);  // which is "$1"; throws Unsupported
  LastWill(const LastWill&) = delete;
  LastWill& operator=(const LastWill&) = delete;
  ~LastWill();

 private:
  pid_t pid_ = -1;
  int pipe_ = -1;  // nothing is written to it: the waiting process sees it close
};

}  // namespace attest
