#include "attest/reference/support/last_will.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <system_error>

#include "attest/reference/support/error.hpp"

namespace attest {
namespace {

// Returns an errno.
int start_shell(pid_t& pid, const std::string& script, const std::string& argument, int input) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  const std::array<const char*, 6> words{"sh", "-c", script.c_str(), "sh", argument.c_str(), nullptr};
  const int error = posix_spawn(&pid, "/bin/sh", &actions, &attributes, const_cast<char**>(words.data()), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

}  // namespace

LastWill::LastWill(const std::string& command, const std::string& argument) {
  std::array<int, 2> ends{-1, -1};
  const int error =
      pipe2(ends.data(), O_CLOEXEC) != 0 ? errno : start_shell(pid_, "read -r _; " + command, argument, ends[0]);
  close(ends[0]);
  pipe_ = ends[1];
  if (error == 0) return;
  close(pipe_);
  throw Unsupported(fmt::format("/bin/sh: cannot start: {}", std::generic_category().message(error)));
}

LastWill::~LastWill() {
  kill(pid_, SIGKILL);
  while (waitpid(pid_, nullptr, 0) < 0 && errno == EINTR) {
  }
  close(pipe_);
}

}  // namespace attest
