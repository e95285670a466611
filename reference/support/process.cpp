#include "attest/reference/support/process.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cmath>
#include <csignal>
#include <cstring>
#include <future>

#include "attest/reference/support/error.hpp"
#include "attest/reference/support/process_ending.hpp"
#include "attest/reference/support/stopwatch.hpp"

namespace attest {
namespace {

int milliseconds(double seconds) { return static_cast<int>(std::clamp(std::ceil(seconds * 1000), 0.0, 1e9)); }

// False once the time is up.
bool wait_until_ready(int descriptor, short event, double seconds_left) {
  pollfd request{descriptor, event, 0};
  return poll(&request, 1, milliseconds(seconds_left)) != 0 && seconds_left > 0;
}

// Between fork and exec: async-signal-safe calls only.
[[noreturn]] void become(char* const* arguments, int socket, int error_pipe) {
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  dup2(socket, STDIN_FILENO);
  dup2(socket, STDOUT_FILENO);
  execvp(arguments[0], arguments);
  const int error = errno;
  _exit(write(error_pipe, &error, sizeof error) > 0 ? 127 : 126);
}

}  // namespace

ChildProcess::ChildProcess(const std::vector<std::string>& command) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (const std::string& word : command) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);

  // A socket rather than pipes, so that writing to a dead child raises no SIGPIPE.
  std::array<int, 2> sockets{-1, -1};
  std::array<int, 2> error_pipe{-1, -1};
  const bool is_connected = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets.data()) == 0 &&
                            pipe2(error_pipe.data(), O_CLOEXEC) == 0;
  int error = is_connected ? start(arguments.data(), sockets[1], error_pipe[1]) : errno;
  socket_ = sockets[0];
  close(sockets[1]);
  close(error_pipe[1]);
  const bool failed = pid_ < 0 || read(error_pipe[0], &error, sizeof error) > 0;
  close(error_pipe[0]);
  if (failed) {
    stop();
    throw InputError(fmt::format("{}: cannot start: {}", command.front(), std::strerror(error)));
  }
}

int ChildProcess::start(char* const* arguments, int socket, int error_pipe) {
  std::promise<int> forked;
  std::future<int> error = forked.get_future();
  parent_ = std::thread([=, this, forked = std::move(forked)]() mutable {
    pid_ = fork();
    if (pid_ == 0) become(arguments, socket, error_pipe);
    forked.set_value(pid_ < 0 ? errno : 0);
    is_stopped_.acquire();
  });
  return error.get();
}

ChildProcess::~ChildProcess() { stop(); }

bool ChildProcess::send_line(std::string_view line, double timeout_seconds) {
  return send_bytes(std::string(line) + '\n', timeout_seconds);
}

bool ChildProcess::send_bytes(std::string_view bytes, double timeout_seconds) {
  const Stopwatch clock;
  for (size_t sent = 0; sent < bytes.size();) {
    const ssize_t count = send(socket_, bytes.data() + sent, bytes.size() - sent, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (count >= 0) {
      sent += count;
    } else if (errno != EAGAIN || !wait_until_ready(socket_, POLLOUT, timeout_seconds - clock.seconds())) {
      return false;
    }
  }
  return true;
}

bool ChildProcess::receive_more(double seconds_left) {
  ended_ = ended_ || received_.size() > kMaxLineBytes;
  if (ended_) return false;
  std::array<char, 1 << 16> chunk;
  const ssize_t count = recv(socket_, chunk.data(), chunk.size(), MSG_DONTWAIT);
  if (count < 0 && errno == EAGAIN) return wait_until_ready(socket_, POLLIN, seconds_left);
  if (count > 0) received_.append(chunk.data(), count);
  ended_ = count <= 0;
  return !ended_;
}

std::optional<std::string> ChildProcess::receive_line(double timeout_seconds) {
  const Stopwatch clock;
  do {
    if (const size_t newline = received_.find('\n', scanned_); newline != std::string::npos) {
      std::string line = received_.substr(0, newline);
      received_.erase(0, newline + 1);
      scanned_ = 0;
      return line;
    }
    scanned_ = received_.size();
  } while (receive_more(timeout_seconds - clock.seconds()));
  return std::nullopt;
}

std::optional<std::string> ChildProcess::receive_bytes(size_t count, double timeout_seconds) {
  const Stopwatch clock;
  while (received_.size() < count) {
    if (!receive_more(timeout_seconds - clock.seconds())) return std::nullopt;
  }
  std::string bytes = received_.substr(0, count);
  received_.erase(0, count);
  scanned_ = 0;
  return bytes;
}

std::string ChildProcess::stop() {
  if (socket_ >= 0) close(socket_);
  socket_ = -1;
  if (pid_ > 0) bury();
  if (parent_.joinable()) {
    is_stopped_.release();
    parent_.join();
  }
  return ending_;
}

void ChildProcess::bury() {
  // A child that closed its output is about to exit; killing it at once would hide its own status.
  siginfo_t state{};
  for (int tries = 0; ended_ && tries < 100 && state.si_pid == 0; ++tries) {
    if (waitid(P_PID, pid_, &state, WEXITED | WNOHANG | WNOWAIT) != 0 || state.si_pid == 0) usleep(2000);
  }
  kill(-pid_, SIGKILL);
  int status = 0;
  while (waitpid(pid_, &status, 0) < 0 && errno == EINTR) {
  }
  pid_ = -1;
  ended_ = true;
  ending_ = received_.size() > kMaxLineBytes
                ? fmt::format("sent a line longer than the limit of {} MiB", kMaxLineBytes >> 20)
                : describe_ending(status);
}

std::string describe_ending(int status) {
  return WIFSIGNALED(status)
             ? fmt::format("was killed by signal {} ({})", WTERMSIG(status), strsignal(WTERMSIG(status)))
             : fmt::format("exited with status {}", WEXITSTATUS(status));
}

void ChildProcess::wait_for_any(std::span<ChildProcess* const> children, double timeout_seconds) {
  std::vector<pollfd> requests;
  for (const ChildProcess* child : children) {
    if (child->ended_ || child->received_.find('\n', child->scanned_) != std::string::npos) return;
    requests.push_back({child->socket_, POLLIN, 0});
  }
  poll(requests.data(), requests.size(), milliseconds(timeout_seconds));
}

}  // namespace attest
