#include "attest/kernels/engines/host/library_process.hpp"

#include <fmt/format.h>

#include "attest/kernels/engine_failure.hpp"
#include "attest/kernels/rocm/environment.hpp"
#include "attest/reference/support/stopwatch.hpp"

namespace attest::host {
namespace {

// Any request may have to compile a whole module first.
constexpr double kCompileSeconds = 1800;

std::vector<std::string> hosted(std::vector<std::string> command) {
  command.insert(command.begin(), {"env", "ATTEST_HOSTED=1"});
  return command;
}

}  // namespace

LibraryProcess::LibraryProcess(const std::vector<std::string>& command, const Architecture& arch)
    : patience_(exec::Patience{kCompileSeconds, kCompileSeconds, kCompileSeconds}.or_as_set()),
      server_(arch),
      conversation_(rocm::in_environment(hosted(command), arch, server_.socket_name()), std::string(arch.name),
                    patience_.hello, [this](int descriptor, double seconds) { return wait(descriptor, seconds); }) {}

// The time that launches take is the executor's, which has a budget of its own.
bool LibraryProcess::wait(int descriptor, double seconds) {
  const Stopwatch clock;
  double left = seconds;
  while (left > 0) {
    if (server_.serve(*call_, left, descriptor)) return true;
    left = seconds - clock.seconds() + call_->launch_seconds();
  }
  return false;
}

exec::Greeting LibraryProcess::start() {
  Call import({}, {}, {});
  call_ = &import;
  exec::Greeting greeting = conversation_.start();
  import.check_lacks();
  return greeting;
}

void LibraryProcess::ask(Call& call, std::string_view op, const std::string& request,
                         const exec::Conversation::Read& read) {
  call_ = &call;
  try {
    conversation_.ask(op, request, patience_.run, [&](const JsonField& reply) {
      const auto crash = reply.find("crash");
      if (crash) throw EngineFailure(FaultKind::Crash, fmt::format("the library broke: {:.1000}", crash->string()));
      read(reply);
    });
  } catch (const EngineFailure&) {
    call.check_lacks();
    throw;
  }
  call.check_lacks();
}

}  // namespace attest::host
