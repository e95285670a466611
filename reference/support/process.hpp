#pragma once

#include <sys/types.h>

#include <cstddef>
#include <optional>
#include <semaphore>
#include <span>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

namespace attest {

// A child that reads lines on stdin and answers in lines on stdout; stderr is shared. It is started by exec,
// because threads and GPU runtimes do not survive a fork, in its own process group, and is killed with its owner.
class ChildProcess {
 public:
  static constexpr size_t kMaxLineBytes = size_t{256} << 20;

  explicit ChildProcess(const std::vector<std::string>& command);  // throws InputError if it cannot start
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess();

  // False if the child has gone, or did not take the line in time.
  bool send_line(std::string_view line, double timeout_seconds);

  // Nothing if no whole line came in time, or if the child has ended().
  std::optional<std::string> receive_line(double timeout_seconds);

  // The same for raw bytes, which a line has announced.
  bool send_bytes(std::string_view bytes, double timeout_seconds);
  std::optional<std::string> receive_bytes(size_t count, double timeout_seconds);

  // Both until stop().
  pid_t group() const { return pid_; }
  int descriptor() const { return socket_; }  // to wait for output beside other things

  // It closed its output, or sent a line above the limit.
  bool ended() const { return ended_; }

  // Kills it if it still runs, and says how it ended, such as "was killed by signal 11 (Segmentation fault)".
  std::string stop();

  // Returns once any of them has output, or after the timeout or a signal.
  static void wait_for_any(std::span<ChildProcess* const> children, double timeout_seconds);

 private:
  bool receive_more(double seconds_left);                         // false once the time is up or the child has ended
  int start(char* const* arguments, int socket, int error_pipe);  // returns fork's errno, or 0
  void bury();

  // Linux ends the child with the thread that forked it, which the caller's may be long before.
  std::thread parent_;
  std::binary_semaphore is_stopped_{0};
  pid_t pid_ = -1;
  int socket_ = -1;
  std::string received_;
  size_t scanned_ = 0;  // of received_, known to hold no newline
  bool ended_ = false;
  std::string ending_;
};

}  // namespace attest
