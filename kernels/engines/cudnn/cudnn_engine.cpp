#include "attest/kernels/engines/cudnn/cudnn_engine.hpp"

#include <nlohmann/json.hpp>

#include "attest/kernels/engines/cudnn/frontend.hpp"
#include "attest/kernels/engines/cudnn/limits.hpp"
#include "attest/kernels/gpu/gpu_device.hpp"
#include "attest/kernels/gpu/workspace.hpp"
#include "attest/reference/cases/case_json.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/hash.hpp"

namespace attest {
namespace cudnn {
namespace {

Problem problem_in(const JsonField& message) { return resolve(read_case(message.at("case"))); }

void prepare_job(std::string& bytes) {
  const Prepared prepared = prepare(problem_in(JsonField::parse(bytes, "a request to cuDNN")));
  bytes = compact_json({{"refusal", prepared.refusal}, {"plan", prepared.plan}, {"bytes", prepared.workspace_bytes}});
}

void execute_job(const std::string& bytes) {
  const JsonField message = JsonField::parse(bytes, "a request to cuDNN");
  execute(problem_in(message), message.at("addresses").raw().get<std::map<Uid, uint64_t>>(),
          message.at("workspace").unsigned_integer());
}

Prepared prepare_in_session(const Problem& problem) {
  gpu::Session& session = gpu::session_of("cuda");
  const auto lock = session.lock();
  try {
    const JsonField reply = JsonField::parse(session.call([](gpu::Driver&, std::string& bytes) { prepare_job(bytes); },
                                                          compact_json({{"case", case_to_json(problem.spec)}})),
                                             "cuDNN's answer");
    return {reply.at("refusal").string(), reply.at("plan").string(), reply.at("bytes").integer()};
  } catch (const gpu::DriverError& error) {
    // A library that dies of a graph has refused it, however rudely.
    if (error.is_fatal()) return {.refusal = error.what()};
    throw Unsupported(std::string("engine cudnn: ") + error.what());
  }
}

// Takes a plan's buffers to the GPU, and has cuDNN make the launches.
class LibraryCall : public Device {
 public:
  LibraryCall(const Problem& problem, gpu::GpuDevice& device) : problem_(problem), device_(device) {}

  std::string name() const override { return device_.name(); }

  RunReport run(std::span<const Binding> bindings, std::span<const Launch> /*launches*/,
                const RunOptions& options) override {
    const gpu::Step step{kernel_name(problem_), [this](const gpu::Addresses& addresses) { start(addresses); }};
    return device_.run_steps(bindings, {&step, 1}, options.placement);
  }

 private:
  void start(const gpu::Addresses& addresses) const {
    std::map<Uid, uint64_t> tensors;
    for (const auto& [id, address] : addresses) {
      if (id.space == BufferId::Space::Tensor) tensors[id.index] = address;
    }
    const Json message{{"case", case_to_json(problem_.spec)},
                       {"addresses", tensors},
                       {"workspace", addresses.at(BufferId::scratch(0))}};
    gpu::session_of("cuda").call([](gpu::Driver&, std::string& bytes) { execute_job(bytes); }, compact_json(message));
  }

  const Problem& problem_;
  gpu::GpuDevice& device_;
};

class CudnnEngine : public Engine {
 public:
  std::vector<KernelProfile> profiles() const override { return cudnn::profiles(); }

  std::string library_version() const override {
    gpu::Session& session = gpu::session_of("cuda");
    const auto lock = session.lock();
    try {
      return session.call([](gpu::Driver&, std::string& bytes) { bytes = loaded_version(); });
    } catch (const gpu::DriverError& error) {
      throw Unsupported(std::string("engine cudnn: ") + error.what());
    }
  }

  Routing route(const Problem& problem) const override {
    if (auto decline = check_limits(problem)) return *decline;
    const Prepared prepared = prepare_in_session(problem);
    if (!prepared.refusal.empty()) return Decline{"refused", prepared.refusal};
    return Route{{{kernel_name(problem), Hasher().add(prepared.plan).hex()}}, numerics_of(problem)};
  }

  Plan plan(const Problem& problem, const TensorData* /*data*/, const Sample& /*sample*/) const override {
    const auto bytes = static_cast<uint64_t>(prepare_in_session(problem).workspace_bytes);
    if (bytes > SparseBuffer::kMaxSize) throw Unsupported("cuDNN asks for a workspace above the limit of 1 TiB");
    return {.scratch = {gpu::workspace("cuDNN", SparseBuffer(bytes))}};
  }

  RunReport execute(const Problem& problem, TensorData& data, const Sample& sample, Device& device,
                    const RunOptions& options) const override {
    auto* const gpu = dynamic_cast<gpu::GpuDevice*>(&device);
    if (gpu == nullptr || device.name() != "cuda") throw InputError("--engine cudnn: it runs only on --device cuda");
    LibraryCall call(problem, *gpu);
    return Engine::execute(problem, data, sample, call, options);
  }
};

}  // namespace
}  // namespace cudnn

std::unique_ptr<Engine> open_cudnn_engine() { return std::make_unique<cudnn::CudnnEngine>(); }

}  // namespace attest
