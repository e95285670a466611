#include "attest/kernels/engines/exec/exec_engine.hpp"

#include <fmt/format.h>

#include "attest/kernels/code_image.hpp"
#include "attest/kernels/engine_failure.hpp"
#include "attest/kernels/engines/exec/conversation.hpp"
#include "attest/kernels/engines/exec/requests.hpp"
#include "attest/kernels/engines/exec/tensor_files.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/files.hpp"
#include "attest/reference/support/hash.hpp"

#ifdef ATTEST_HAS_EXECUTOR
#include "attest/kernels/engines/host/host_engine.hpp"
#endif

namespace attest {
namespace exec {
namespace {

std::shared_ptr<const CodeObject> load_code(const std::string& path, const std::string& name, const std::string& arch) {
  std::string image = image_for(read_file(path), arch);
  std::string hash = Hasher().add(image).add(name).hex();
  return std::make_shared<const CodeObject>(CodeObject{name, std::move(image), std::move(hash)});
}

class ExecEngine final : public Engine {
 public:
  ExecEngine(const std::string& command, const std::string& arch)
      : arch_(arch),
        conversation_({"/bin/sh", "-c", command}, arch, patience_.hello),
        greeting_(conversation_.start()) {}

  bool is_hosted() const { return greeting_.is_hosted; }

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
    Plan planned;
    conversation_.ask("plan", plan_request(problem, will_run), patience_.run, [&](const JsonField& reply) {
      const CodeLoader load = [&](const auto& path, const auto& name) { return load_code(path, name, arch_); };
      planned = read_plan(reply, problem, will_run ? load : CodeLoader());
    });
    return planned;
  }

  RunReport execute(const Problem& problem, TensorData& data, const Sample& sample, Device& device,
                    const RunOptions& options) const override {
    if (greeting_.runs) return run_remotely(problem, data);
    if (!greeting_.plans) throw Unsupported("the engine only routes: it offers neither plan nor run");
    return Engine::execute(problem, data, sample, device, options);
  }

 private:
  Routing ask_route(const std::string& request, DataType input_type) const {
    Routing routing;
    conversation_.ask("route", request, patience_.route,
                      [&](const JsonField& reply) { routing = read_routing(reply, input_type); });
    return routing;
  }

  RunReport run_remotely(const Problem& problem, TensorData& data) const {
    const TensorFiles files(problem, data);
    conversation_.ask("run", run_request(problem, files.paths()), patience_.run,
                      [](const JsonField& reply) { reply.at("done").boolean(); });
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
  Patience patience_ = Patience().or_as_set();
  mutable Conversation conversation_;
  Greeting greeting_;
};

}  // namespace
}  // namespace exec

std::unique_ptr<Engine> open_exec_engine(const std::string& command, const std::string& arch) {
  if (command.empty()) throw InputError("--engine exec: name the program as exec:COMMAND");
  try {
    auto engine = std::make_unique<exec::ExecEngine>(command, arch);
    if (!engine->is_hosted()) return engine;
#ifdef ATTEST_HAS_EXECUTOR
    return std::make_unique<host::HostEngine>(std::vector<std::string>{"/bin/sh", "-c", command}, arch);
#else
    throw Unsupported("the engine runs on the executor, and that needs LLVM 22, which this build lacks");
#endif
  } catch (const EngineFailure& failure) {
    throw InputError(fmt::format("exec:{}: {}", command, failure.what()));
  }
}

}  // namespace attest
