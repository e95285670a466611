#include "attest/kernels/engines/exec/exec_engine.hpp"

#include <fmt/core.h>

#include <cstdlib>
#include <mutex>

#include "attest/kernels/code_image.hpp"
#include "attest/kernels/engine_failure.hpp"
#include "attest/kernels/engines/exec/replies.hpp"
#include "attest/kernels/engines/exec/requests.hpp"
#include "attest/kernels/engines/exec/tensor_files.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/files.hpp"
#include "attest/reference/support/hash.hpp"
#include "attest/reference/support/last_will.hpp"
#include "attest/reference/support/process.hpp"
#include "attest/reference/support/stopwatch.hpp"

namespace attest {
namespace exec {
namespace {

// Seconds to wait for a reply.
struct Patience {
  double hello = 60;
  double route = 15;
  double run = 300;  // it may have to compile

  static Patience from_environment() {
    const char* text = std::getenv("ATTEST_EXEC_TIMEOUT");
    if (text == nullptr || *text == '\0') return {};
    char* end = nullptr;
    const double seconds = std::strtod(text, &end);
    if (*end != '\0' || !(seconds > 0)) {
      throw InputError(fmt::format("ATTEST_EXEC_TIMEOUT: \"{}\" is not a number of seconds", text));
    }
    return {std::max(seconds, Patience().hello), seconds, seconds};
  }
};

// One request at a time. After a failure the stream cannot be trusted, so the process is started afresh.
class Conversation {
 public:
  Conversation(std::string command, std::string arch, double hello_seconds)
      : command_(std::move(command)), arch_(std::move(arch)), hello_seconds_(hello_seconds) {}

  Greeting start() {
    child_.emplace(std::vector<std::string>{"/bin/sh", "-c", command_});
    will_.emplace("kill -s KILL -- \"-$1\" 2>/dev/null", std::to_string(child_->group()));
    return exchange("hello", hello_request(arch_), hello_seconds_, read_greeting);
  }

  template <class Read>
  auto ask(std::string_view op, const std::string& request, double seconds, const Read& read) {
    const std::lock_guard lock(turn_);
    if (!child_) start();
    return exchange(op, request, seconds, read);
  }

 private:
  template <class Read>
  std::invoke_result_t<Read, JsonField> exchange(std::string_view op, const std::string& request, double seconds,
                                                 const Read& read) {
    const std::string line = reply_to(op, request, seconds);
    try {
      const JsonField reply = JsonField::parse(line, fmt::format("its reply to {}", op));
      if (const auto limit = reply.find("unsupported")) throw Unsupported(limit->string());
      if (const auto error = reply.find("error")) {
        fail(FaultKind::Crash, fmt::format("reported an error in {}: {:.1000}", op, error->string()));
      }
      return read(reply);
    } catch (const InputError& error) {
      fail(FaultKind::Crash, fmt::format("broke the protocol: {:.1000}", error.what()));
    }
  }

  std::string reply_to(std::string_view op, const std::string& request, double seconds) {
    // Replies carry no number, so one line too many would answer the wrong request.
    if (op != "hello" && child_->receive_line(0))
      fail(FaultKind::Crash, "broke the protocol: a line that was not asked for");
    const Stopwatch clock;
    child_->send_line(request, seconds);
    if (auto line = child_->receive_line(seconds - clock.seconds())) return *std::move(line);
    if (!child_->ended()) fail(FaultKind::Hang, fmt::format("did not answer {} within {} s", op, seconds));
    fail(FaultKind::Crash, fmt::format("{} during {}", child_->stop(), op));
  }

  [[noreturn]] void fail(FaultKind kind, const std::string& what) {
    child_.reset();
    will_.reset();
    throw EngineFailure(kind, "the engine " + what);
  }

  std::string command_;
  std::string arch_;
  double hello_seconds_;
  std::mutex turn_;
  std::optional<LastWill> will_;  // only the shell dies with attest, not what it started
  std::optional<ChildProcess> child_;
};

std::shared_ptr<const CodeObject> load_code(const std::string& path, const std::string& name, const std::string& arch) {
  std::string image = image_for(read_file(path), arch);
  std::string hash = Hasher().add(image).add(name).hex();
  return std::make_shared<const CodeObject>(CodeObject{name, std::move(image), std::move(hash)});
}

class ExecEngine final : public Engine {
 public:
  ExecEngine(const std::string& command, const std::string& arch)
      : arch_(arch), conversation_(command, arch, patience_.hello), greeting_(conversation_.start()) {}

  std::vector<OptionSpec> options() const override { return greeting_.options; }
  std::vector<KernelProfile> profiles() const override { return greeting_.profiles; }
  std::string library_version() const override { return greeting_.version; }
  bool computes_outputs() const override { return greeting_.runs; }
  bool sees_invalid_graphs() const override { return true; }

  Routing route(const Problem& problem) const override {
    return ask_route(route_request(problem.spec, &problem), problem.layout(Port::Q).type);
  }

  Routing route_unchecked(const Case& spec) const override {
    try {
      return route(resolve(spec));
    } catch (const InvalidGraph&) {
      return ask_route(route_request(spec, nullptr), DataType::Float);
    }
  }

  Plan plan(const Problem& problem, const TensorData* data, const Sample& /*sample*/) const override {
    if (!greeting_.plans) return {};
    const bool will_run = data != nullptr;
    return conversation_.ask("plan", plan_request(problem, will_run), patience_.run, [&](const JsonField& reply) {
      const CodeLoader load = [&](const auto& path, const auto& name) { return load_code(path, name, arch_); };
      return read_plan(reply, problem, will_run ? load : CodeLoader());
    });
  }

  RunReport execute(const Problem& problem, TensorData& data, const Sample& sample, Device& device,
                    const RunOptions& options) const override {
    if (greeting_.runs) return run_remotely(problem, data);
    if (!greeting_.plans) throw Unsupported("the engine only routes: it offers neither plan nor run");
    return Engine::execute(problem, data, sample, device, options);
  }

 private:
  Routing ask_route(const std::string& request, DataType input_type) const {
    return conversation_.ask("route", request, patience_.route,
                             [&](const JsonField& reply) { return read_routing(reply, input_type); });
  }

  RunReport run_remotely(const Problem& problem, TensorData& data) const {
    const TensorFiles files(problem, data);
    conversation_.ask("run", run_request(problem, files.paths()), patience_.run,
                      [](const JsonField& reply) { return reply.at("done").boolean(); });
    std::map<Uid, Port> outputs;
    for (const Port port : problem.ports(Role::Output)) outputs.emplace(problem.layout(port).uid, port);
    RunReport report;
    for (auto& [uid, buffer] : data) {
      if (!files.read_back(uid, buffer) || outputs.contains(uid)) continue;
      report.diagnostics.push_back({.kind = FaultKind::StrayWrite,
                                    .message = fmt::format("the input with uid {} was written to", uid),
                                    .kernel = std::get<Route>(route(problem)).kernels.front().name});
    }
    return report;
  }

  std::string arch_;
  Patience patience_ = Patience::from_environment();
  mutable Conversation conversation_;
  Greeting greeting_;
};

}  // namespace
}  // namespace exec

std::unique_ptr<Engine> open_exec_engine(const std::string& command, const std::string& arch) {
  if (command.empty()) throw InputError("--engine exec: name the program as exec:COMMAND");
  try {
    return std::make_unique<exec::ExecEngine>(command, arch);
  } catch (const EngineFailure& failure) {
    throw InputError(fmt::format("exec:{}: {}", command, failure.what()));
  }
}

}  // namespace attest
