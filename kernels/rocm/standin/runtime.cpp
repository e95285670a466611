#include "attest/kernels/rocm/standin/runtime.hpp"

#include <dlfcn.h>
#include <spawn.h>
#include <sys/un.h>

#include <cstdio>
#include <filesystem>
#include <mutex>
#include <utility>

#include "attest/kernels/rocm/standin/heap.hpp"

namespace attest::standin {
namespace {

namespace fs = std::filesystem;

struct Connection {
  pid_t owner = 0;
  int socket = -1;
  uint64_t number = 0;
  nlohmann::json facts;
  Status fault = Status::Success;
};

int connect_to(const std::string& name) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const size_t length = name.copy(address.sun_path + 1, sizeof address.sun_path - 1);
  const int descriptor = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (connect(descriptor, reinterpret_cast<sockaddr*>(&address), offsetof(sockaddr_un, sun_path) + 1 + length) != 0) {
    close(descriptor);
    throw std::runtime_error("the attest that started this program has ended");
  }
  return descriptor;
}

// The program serves its standard input, and ends when that closes.
int start_attest() {
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&start_attest), &self);
  std::string program = fs::canonical(self.dli_fname).parent_path() / "../attest";
  std::string command = "serve-standin";
  std::array<int, 2> ends{};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  int error = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0 ? 0 : errno;
  if (error == 0) {
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    const std::array<char*, 3> arguments{program.data(), command.data(), nullptr};
    error = posix_spawn(nullptr, program.c_str(), &actions, nullptr, arguments.data(), environ);
    close(ends[1]);
  }
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category(), "cannot start " + program);
  return ends[0];
}

rocm::Message exchange(int socket, const rocm::Message& request) {
  auto reply = rocm::send_message(socket, request) ? rocm::receive_message(socket) : std::nullopt;
  if (!reply) throw std::runtime_error("attest has ended");
  if (reply->head.contains("error")) throw std::runtime_error(reply->head["error"].get<std::string>());
  return *std::move(reply);
}

// Never destroyed: launchers unload their modules from static destructors.
Connection& connection() {
  static auto* const current = new Connection;
  if (current->owner == getpid()) return *current;
  const char* name = std::getenv(rocm::kSocketVariable);
  const int socket = name != nullptr ? connect_to(name) : start_attest();
  nlohmann::json facts = exchange(socket, {{{"op", "hello"}}, "", Heap::instance().file().descriptor()}).head;
  if (current->socket >= 0) close(current->socket);
  *current = {getpid(), socket, current->number + 1, std::move(facts)};
  return *current;
}

}  // namespace

rocm::Message ask(const rocm::Message& request) { return exchange(connection().socket, request); }
const nlohmann::json& device_facts() { return connection().facts; }
uint64_t connection_number() { return connection().number; }

Status lack(const std::string& what) {
  ask({{{"op", "lack"}, {"what", what}}});
  return Status::NotSupported;
}

void set_fault(Status fault) {
  if (connection().fault == Status::Success) connection().fault = fault;
}
Status take_fault() { return std::exchange(connection().fault, Status::Success); }

Status& last_error() {
  thread_local Status status = Status::Success;
  return status;
}

Status serve(const std::function<Status()>& body, Status failure) {
  static std::mutex one_at_a_time;
  const std::lock_guard lock(one_at_a_time);
  Status result = failure;
  try {
    result = body();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "attest stand-in: %s\n", error.what());
  }
  if (result != Status::Success) last_error() = result;
  return result;
}

}  // namespace attest::standin
