#include "attest/kernels/gpu/session.hpp"

#include <fmt/format.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <thread>

#include "attest/reference/support/error.hpp"
#include "attest/reference/support/process_ending.hpp"
#include "attest/reference/support/stopwatch.hpp"

namespace attest::gpu {
namespace {

using Cause = DriverError::Cause;

constexpr int kChildSocket = 3;
constexpr double kEndingSeconds = 1;

bool send_all(int socket, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return false;
    bytes.remove_prefix(std::max<ssize_t>(count, 0));
  }
  return true;
}

bool receive_all(int socket, std::span<char> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = recv(socket, bytes.data(), bytes.size(), 0);
    if (count == 0 || (count < 0 && errno != EINTR)) return false;
    bytes = bytes.subspan(std::max<ssize_t>(count, 0));
  }
  return true;
}

template <class T>
bool send_value(int socket, const T& value) {
  return send_all(socket, {reinterpret_cast<const char*>(&value), sizeof value});
}

template <class T>
bool receive_value(int socket, T& value) {
  return receive_all(socket, {reinterpret_cast<char*>(&value), sizeof value});
}

bool send_bytes(int socket, std::string_view bytes) {
  return send_value(socket, bytes.size()) && send_all(socket, bytes);
}

bool receive_bytes(int socket, std::string& bytes) {
  size_t size = 0;
  if (!receive_value(socket, size)) return false;
  bytes.resize(size);
  return receive_all(socket, bytes);
}

bool becomes_readable(int socket, double seconds) {
  pollfd watched{socket, POLLIN, 0};
  for (const Stopwatch clock; clock.seconds() < seconds;) {
    if (poll(&watched, 1, static_cast<int>(1000 * (seconds - clock.seconds())) + 1) > 0) return true;
  }
  return false;
}

struct Status {
  int32_t failed = 0;
  Cause cause = Cause::Unavailable;
};

// Leaves the child only its socket and its output, and ends it with its parent even while it waits for a kernel.
void detach(int socket, int output) {
  // Where core files are allowed, ROCm writes one of the GPU's memory for each fault.
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  dup2(output, STDERR_FILENO);
  dup2(socket, kChildSocket);
  dup2(STDERR_FILENO, STDOUT_FILENO);
  // RHEL 8's C library has no close_range.
  const std::vector<std::filesystem::path> open_files(std::filesystem::directory_iterator("/proc/self/fd"), {});
  for (const std::filesystem::path& file : open_files) {
    if (const int descriptor = std::stoi(file.filename()); descriptor > kChildSocket) close(descriptor);
  }
  std::signal(SIGINT, SIG_IGN);
  std::thread([] {
    pollfd watched{kChildSocket, POLLRDHUP, 0};
    while (poll(&watched, 1, -1) <= 0) {
    }
    _exit(0);
  }).detach();
}

}  // namespace

void Session::start() {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
    throw DriverError(Cause::Unavailable, fmt::format("socketpair: {}", std::strerror(errno)));
  }
  output_ = memfd_create("output", MFD_CLOEXEC);
  output_shown_ = 0;
  pid_ = fork();
  const int fork_error = errno;
  if (pid_ == 0) {
    close(ends[0]);
    detach(ends[1], output_);
    serve(kChildSocket);
  }
  close(ends[1]);
  socket_ = ends[0];
  if (pid_ < 0) {
    close(socket_);
    close(output_);
    throw DriverError(Cause::Unavailable, fmt::format("fork: {}", std::strerror(fork_error)));
  }
}

void Session::serve(int socket) const {
  std::unique_ptr<Driver> driver;
  Entry entry = nullptr;
  std::string job;
  std::string bytes;
  job.reserve(256);  // on the heap, and so aligned for any job
  while (receive_value(socket, entry) && receive_bytes(socket, job) && receive_bytes(socket, bytes)) {
    Status status;
    try {
      if (!driver) driver = open_();
      entry(job.data(), *driver, bytes);
    } catch (const DriverError& error) {
      status = {1, error.cause()};
      bytes = error.what();
    } catch (const std::exception& error) {
      status = {1, Cause::Unavailable};
      bytes = error.what();
    }
    if (!send_value(socket, status) || !send_bytes(socket, bytes)) break;
  }
  _exit(0);
}

std::string Session::exchange(Entry entry, std::string_view job, std::string_view bytes) {
  const double patience = setting("ATTEST_GPU_TIMEOUT", 120, 0.001, 1e6);
  if (!is_running()) start();
  const bool sent = send_value(socket_, entry) && send_bytes(socket_, job) && send_bytes(socket_, bytes);
  if (sent && !becomes_readable(socket_, patience)) {
    stop();
    throw DriverError(Cause::Hang, fmt::format("the GPU gave no answer in {} s ($ATTEST_GPU_TIMEOUT)", patience));
  }
  Status status;
  std::string reply;
  const bool is_answered = sent && receive_value(socket_, status) && receive_bytes(socket_, reply);
  const std::string output = show_output();
  if (!is_answered) {
    // ROCr does not return an error for a bad address, but says so and aborts.
    const size_t fault = output.find("Memory access fault");
    const std::string ending = "the process of the GPU's runtime " + stop();
    if (fault == std::string::npos) throw DriverError(Cause::Crash, ending);
    throw DriverError(Cause::BadAddress, output.substr(fault, output.find('\n', fault) - fault));
  }
  if (status.failed == 0) return reply;
  if (DriverError(status.cause, "").is_fatal()) stop();
  throw DriverError(status.cause, reply);
}

std::string Session::show_output() {
  std::string text(lseek(output_, 0, SEEK_CUR) - output_shown_, '\0');
  if (text.empty()) return text;
  text.resize(std::max<ssize_t>(pread(output_, text.data(), text.size(), output_shown_), 0));
  output_shown_ += std::ssize(text);
  fmt::print(stderr, "{}", text);
  return text;
}

std::string Session::stop() {
  if (!is_running()) return "";
  // Asked first, so that a tool that watches the child sees it end in good order.
  shutdown(socket_, SHUT_WR);
  if (!becomes_readable(socket_, kEndingSeconds)) kill(pid_, SIGKILL);
  close(socket_);
  int status = 0;
  while (waitpid(pid_, &status, 0) < 0 && errno == EINTR) {
  }
  show_output();
  close(output_);
  pid_ = -1;
  modules_.clear();
  functions_.clear();
  return describe_ending(status);
}

void* Session::function(const CodeObject& code, const std::string& symbol) {
  if (!modules_.contains(code.hash)) {
    // HIP may read the image for as long as the module is loaded.
    const auto load = [](Driver& driver, std::string& image) { return driver.load_module(*new std::string(image)); };
    modules_.emplace(code.hash, ask(load, code.image));
  }
  void* const module = modules_.at(code.hash);
  const std::pair key{module, symbol};
  if (!functions_.contains(key)) {
    const auto find = [module](Driver& driver, std::string& name) { return driver.find_function(module, name); };
    functions_.emplace(key, ask(find, symbol));
  }
  return functions_.at(key);
}

Session& session_of(const std::string& runtime) {
  static Session hip(open_hip_driver);
  if (runtime == "hip") return hip;
#ifdef ATTEST_HAS_CUDA
  static Session cuda(open_cuda_driver);
  if (runtime == "cuda") return cuda;
#endif
  throw Unsupported(fmt::format("the device {} needs a build that found the CUDA toolkit's headers", runtime));
}

double setting(const char* variable, double otherwise, double lowest, double highest) {
  const char* text = std::getenv(variable);
  if (text == nullptr || *text == '\0') return otherwise;
  char* end = nullptr;
  const double value = std::strtod(text, &end);
  if (*end != '\0' || !(value >= lowest && value <= highest)) {
    throw InputError(fmt::format("${}: \"{}\" is not a number from {} to {}", variable, text, lowest, highest));
  }
  return value;
}

}  // namespace attest::gpu
