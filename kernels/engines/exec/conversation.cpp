#include "attest/kernels/engines/exec/conversation.hpp"

#include <fmt/format.h>

#include <cstdlib>

#include "attest/kernels/engine_failure.hpp"
#include "attest/kernels/engines/exec/requests.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/stopwatch.hpp"

namespace attest::exec {

Patience Patience::or_as_set() const {
  const char* text = std::getenv("ATTEST_EXEC_TIMEOUT");
  if (text == nullptr || *text == '\0') return *this;
  char* end = nullptr;
  const double seconds = std::strtod(text, &end);
  if (*end != '\0' || !(seconds > 0)) {
    throw InputError(fmt::format("ATTEST_EXEC_TIMEOUT: \"{}\" is not a number of seconds", text));
  }
  return {std::max(seconds, hello), seconds, seconds};
}

Greeting Conversation::start() {
  child_.emplace(command_);
  will_.emplace("kill -s KILL -- \"-$1\" 2>/dev/null", std::to_string(child_->group()));
  Greeting greeting;
  exchange("hello", hello_request(arch_), hello_seconds_, [&](const auto& reply) { greeting = read_greeting(reply); });
  return greeting;
}

void Conversation::ask(std::string_view op, const std::string& request, double seconds, const Read& read) {
  const std::lock_guard lock(turn_);
  if (!child_) start();
  exchange(op, request, seconds, read);
}

void Conversation::exchange(std::string_view op, const std::string& request, double seconds, const Read& read) {
  const std::string line = reply_to(op, request, seconds);
  try {
    const JsonField reply = JsonField::parse(line, fmt::format("its reply to {}", op));
    if (const auto limit = reply.find("unsupported")) throw Unsupported(limit->string());
    if (const auto error = reply.find("error")) {
      fail(FaultKind::Crash, fmt::format("reported an error in {}: {:.1000}", op, error->string()));
    }
    read(reply);
  } catch (const InputError& error) {
    fail(FaultKind::Crash, fmt::format("broke the protocol: {:.1000}", error.what()));
  }
}

std::string Conversation::reply_to(std::string_view op, const std::string& request, double seconds) {
  // Replies carry no number, so one line too many would answer the wrong request.
  if (op != "hello" && child_->receive_line(0))
    fail(FaultKind::Crash, "broke the protocol: a line that was not asked for");
  const Stopwatch sending;
  child_->send_line(request, seconds);
  double left = seconds - sending.seconds();
  try {
    if (wait_) left = wait_(child_->descriptor(), left) ? seconds : 0;
  } catch (...) {
    child_.reset();
    will_.reset();
    throw;
  }
  if (auto line = child_->receive_line(left)) return *std::move(line);
  if (!child_->ended()) fail(FaultKind::Hang, fmt::format("did not answer {} within {} s", op, seconds));
  fail(FaultKind::Crash, fmt::format("{} during {}", child_->stop(), op));
}

void Conversation::fail(FaultKind kind, const std::string& what) {
  child_.reset();
  will_.reset();
  throw EngineFailure(kind, "the engine " + what);
}

}  // namespace attest::exec
