// A GPU's runtime, kept in a child process.
//
// A memory fault aborts a HIP process and ruins a CUDA one, and only the end of its process stops a kernel that
// hangs. So the runtime lives in a child that can be replaced. The child is a fork, which is safe because the parent
// never loads the runtime and the child never uses the parent's threads.
#pragma once

#include <sys/types.h>

#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <type_traits>

#include "attest/kernels/gpu/driver.hpp"

namespace attest::gpu {

class Session {
 public:
  using OpenDriver = std::unique_ptr<Driver> (*)();

  explicit Session(OpenDriver open) : open_(open) {}
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() { stop(); }

  // Calls job(driver, bytes) in the child, starting one if need be, and returns what it left in `bytes`. The job
  // travels as its bits, so it must capture by value and nothing that points into this process. Throws DriverError.
  template <class Job>
    requires std::is_trivially_copyable_v<Job>
  std::string call(const Job& job, std::string_view bytes = {}) {
    const Entry entry = [](const char* copy, Driver& driver, std::string& payload) {
      (*reinterpret_cast<const Job*>(copy))(driver, payload);
    };
    return exchange(entry, {reinterpret_cast<const char*>(&job), sizeof job}, bytes);
  }

  // The same for a job that returns a plain value.
  template <class Job>
  auto ask(const Job& job, std::string_view bytes = {}) {
    std::invoke_result_t<Job, Driver&, std::string&> result;
    const std::string reply = call(
        [job](Driver& driver, std::string& payload) {
          const auto answer = job(driver, payload);
          payload.assign(reinterpret_cast<const char*>(&answer), sizeof answer);
        },
        bytes);
    std::memcpy(static_cast<void*>(&result), reply.data(), sizeof result);
    return result;
  }

  // A handle in the child, valid until the child ends.
  void* function(const CodeObject& code, const std::string& symbol);

  bool is_running() const { return pid_ > 0; }
  // Ends the child, and says how it ended.
  std::string stop();

  // Held across calls that belong together.
  std::unique_lock<std::mutex> lock() { return std::unique_lock(mutex_); }

 private:
  using Entry = void (*)(const char* job, Driver& driver, std::string& bytes);

  void start();
  [[noreturn]] void serve(int socket) const;
  std::string exchange(Entry entry, std::string_view job, std::string_view bytes);
  std::string show_output();  // passes on what the child has printed since, and returns it

  OpenDriver open_;
  pid_t pid_ = -1;
  int socket_ = -1;
  int output_ = -1;
  off_t output_shown_ = 0;
  std::map<std::string, void*> modules_;  // by hash
  std::map<std::pair<void*, std::string>, void*> functions_;
  std::mutex mutex_;
};

// This process's one session with "hip" or "cuda". Throws Unsupported if the build lacks that runtime.
Session& session_of(const std::string& runtime);

// A setting from the environment. Throws InputError unless it is a number from `lowest` to `highest`.
double setting(const char* variable, double otherwise, double lowest, double highest);

}  // namespace attest::gpu
