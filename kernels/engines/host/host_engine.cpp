#include "attest/kernels/engines/host/host_engine.hpp"

#include <fmt/format.h>

#include <atomic>
#include <nlohmann/json.hpp>

#include "attest/kernels/engine_failure.hpp"
#include "attest/kernels/engines/exec/requests.hpp"
#include "attest/kernels/engines/host/execution.hpp"
#include "attest/kernels/engines/host/recording.hpp"
#include "attest/kernels/rocm/environment.hpp"
#include "attest/reference/support/error.hpp"

namespace attest::host {
namespace {

constexpr size_t kMostProcesses = 4;  // each holds PyTorch and the library
// Nothing says which of a library's workgroups compute which rows, so a launch always runs whole.
constexpr double kMostPairs = 0x1p29;
constexpr double kMostFootprint = 0x1p31;
// The route of a call that does all of its work with PyTorch's own operators, or has none to do.
const RoutedKernel kNoLaunch{"no-launch", "none"};

uint64_t next_serial() {
  static std::atomic<uint64_t> count = 0;
  return ++count;
}

// Buffers of the right sizes that cost nothing.
TensorData untouched_tensors(const Problem& problem) {
  TensorData data;
  for (const Port port : all_ports()) {
    if (!problem.has(port)) continue;
    data.try_emplace(problem.layout(port).uid, problem.layout(port).bytes(), 0);
  }
  return data;
}

}  // namespace

struct HostEngine::Recorded {
  uint64_t engine = 0;
  std::string request;
  Routing routing;
  Plan plan;
};

HostEngine::HostEngine(std::vector<std::string> command, const std::string& arch)
    : command_(std::move(command)), arch_(rocm::architecture_to_stand_in_for(arch)), serial_(next_serial()) {
  try {
    greeting_ = idle_.emplace_back(std::make_unique<LibraryProcess>(command_, arch_))->start();
  } catch (const EngineFailure& failure) {
    throw InputError(fmt::format("{}: {}", command_.back(), failure.what()));
  }
}

void HostEngine::ask(Call& call, std::string_view op, const std::string& request,
                     const exec::Conversation::Read& read) const {
  std::unique_lock lock(mutex_);
  if (idle_.empty() && processes_ < kMostProcesses) {
    idle_.push_back(std::make_unique<LibraryProcess>(command_, arch_));
    ++processes_;
  }
  has_idle_.wait(lock, [&] { return !idle_.empty(); });
  const auto give_back = [&](LibraryProcess* process) {
    const std::lock_guard guard(mutex_);
    idle_.emplace_back(process);
    has_idle_.notify_one();
  };
  const std::unique_ptr<LibraryProcess, decltype(give_back)> process(idle_.back().release(), give_back);
  idle_.pop_back();
  lock.unlock();
  process->ask(call, op, request, read);
}

std::map<std::string, std::string> HostEngine::unreached_files() const {
  std::map<std::string, std::string> hashes;
  Call call({}, {}, {});
  ask(call, "files", R"({"op": "files"})", [&](const JsonField& reply) {
    for (const auto& [name, hash] : reply.at("files").members()) hashes[name] = hash.string();
  });
  return hashes;
}

// A request's plan is asked for right after its route, and one call gives both.
const HostEngine::Recorded& HostEngine::record(const Problem& problem) const {
  thread_local Recorded last;
  std::string request = exec::route_request(problem.spec, &problem);
  if (last.engine == serial_ && last.request == request) return last;

  TensorData data = untouched_tensors(problem);
  Recording recording(bind_tensors(problem, data), hints_for(problem, false));
  Routing routing;
  ask(recording, "route", request,
      [&](const JsonField& reply) { routing = exec::read_routing(reply, problem.layout(Port::Q).type); });
  // A library that gives up on its own code object has not refused the request.
  if (!recording.misuses().empty()) throw EngineFailure(FaultKind::Crash, recording.misuses().front());
  if (auto* route = std::get_if<Route>(&routing)) {
    route->kernels = recording.kernels();
    if (route->kernels.empty()) route->kernels = {kNoLaunch};
  }
  return last = {serial_, std::move(request), std::move(routing), recording.take_plan()};
}

Routing HostEngine::route(const Problem& problem) const { return record(problem).routing; }

void HostEngine::check_size(const Problem& problem) const {
  double pairs = 0;
  for (int64_t batch = 0; batch < problem.batches; ++batch) {
    pairs += 1.0 * problem.q_heads * std::max<int64_t>(problem.queries[batch], 64) *
             std::max<int64_t>(problem.keys[batch], 64);
  }
  if (pairs > kMostPairs || footprint(problem) > kMostFootprint) {
    throw Unsupported("host code runs whole grids, and this case is over 2^29 query-key pairs or 2 GiB");
  }
}

Plan HostEngine::plan(const Problem& problem, const TensorData* /*data*/, const Sample& /*sample*/) const {
  return record(problem).plan;
}

RunReport HostEngine::execute(const Problem& problem, TensorData& data, const Sample& /*sample*/, Device& device,
                              const RunOptions& options) const {
  check_size(problem);
  // One binding stands for all that the library allocates, so that a sanitizer can vary what those bytes start as.
  SparseBuffer allocations(1, output_poison(problem.layout(problem.is_backward() ? Port::DQ : Port::O).type));
  std::vector<Binding> bindings = bind_tensors(problem, data);
  bindings.push_back({BufferId::scratch(0), "that the library allocates", &allocations, true});

  std::optional<RunReport> of_host;  // from the first call
  const auto call_library = [&](std::span<const Binding> given, const Launcher& launcher) {
    Execution execution(given.first(given.size() - 1), options, hints_for(problem, true), given.back().bytes->poison(),
                        launcher);
    std::optional<Decline> refusal;
    ask(execution, "run", exec::run_request(problem, {}), [&](const JsonField& reply) {
      if (reply.find("decline")) refusal = std::get<Decline>(exec::read_routing(reply, DataType::Float));
    });
    if (!execution.misuses().empty()) throw EngineFailure(FaultKind::Crash, execution.misuses().front());
    if (refusal && execution.code().empty()) throw LateDecline(*refusal);
    if (refusal) throw EngineFailure(FaultKind::Crash, "the library gave up after a launch: " + refusal->detail);
    if (!of_host) of_host = {.diagnostics = execution.diagnostics(), .code = execution.code()};
  };
  RunReport report = device.run_host_code(bindings, call_library, options);
  report.code = std::move(of_host->code);
  std::ranges::move(of_host->diagnostics, std::back_inserter(report.diagnostics));
  for (Diagnostic& diagnostic : report.diagnostics) {
    if (diagnostic.kernel.empty()) diagnostic.kernel = std::get<Route>(route(problem)).kernels.front().name;
  }
  return report;
}

std::string HostEngine::reproducer(const Problem& problem, const std::string& seen) const {
  TensorData data = untouched_tensors(problem);
  const RunOptions placed{.placement = problem.spec.placement, .seed = problem.spec.seed};
  Call call(bind_tensors(problem, data), placed, hints_for(problem, false));
  std::string script;
  ask(call, "repro", exec::reproducer_request(problem, seen), [&](const JsonField& reply) {
    if (const auto text = reply.find("script")) script = text->string();
  });
  return script;
}

}  // namespace attest::host

namespace attest {

std::unique_ptr<Engine> open_python_engine(const std::string& function, const std::string& arch) {
  const size_t colon = function.rfind(':');
  if (colon == std::string::npos || colon == 0 || colon + 1 == function.size()) {
    throw InputError("--engine python: name the function as python:FILE.py:FUNCTION");
  }
  return std::make_unique<host::HostEngine>(rocm::python_module("attest.host", {"function", function}), arch);
}

}  // namespace attest
