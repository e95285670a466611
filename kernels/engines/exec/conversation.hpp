// The process of an external engine. One request at a time. After a failure the stream cannot be trusted, so the
// process is started afresh.
#pragma once

#include <functional>
#include <mutex>
#include <optional>

#include "attest/kernels/engines/exec/replies.hpp"
#include "attest/reference/support/last_will.hpp"
#include "attest/reference/support/process.hpp"

namespace attest::exec {

// Seconds to wait for a reply.
struct Patience {
  double hello = 60;
  double route = 15;
  double run = 300;  // it may have to compile

  // $ATTEST_EXEC_TIMEOUT in place of these, though it cannot shorten the wait for a greeting.
  Patience or_as_set() const;
};

class Conversation {
 public:
  // Passes up to so many seconds of waiting for a descriptor to become readable. False if they ran out.
  using Wait = std::function<bool(int descriptor, double seconds)>;
  using Read = std::function<void(const JsonField& reply)>;

  Conversation(std::vector<std::string> command, std::string arch, double hello_seconds, Wait wait = {})
      : command_(std::move(command)), arch_(std::move(arch)), hello_seconds_(hello_seconds), wait_(std::move(wait)) {}

  // Both throw Unsupported if that is the reply, and EngineFailure.
  Greeting start();
  void ask(std::string_view op, const std::string& request, double seconds, const Read& read);

 private:
  void exchange(std::string_view op, const std::string& request, double seconds, const Read& read);
  std::string reply_to(std::string_view op, const std::string& request, double seconds);
  [[noreturn]] void fail(FaultKind kind, const std::string& what);

  std::vector<std::string> command_;
  std::string arch_;
  double hello_seconds_;
  Wait wait_;
  std::mutex turn_;
  std::optional<LastWill> will_;  // only the child dies with attest, not what it started
  std::optional<ChildProcess> child_;
};

}  // namespace attest::exec
