#include "attest/kernels/tracing/trace.hpp"

#include "attest/reference/support/error.hpp"

#ifdef ATTEST_HAS_EXECUTOR
#include "attest/kernels/executor/executor.hpp"
#include "attest/kernels/executor/tracer.hpp"
#endif

namespace attest {

#ifdef ATTEST_HAS_EXECUTOR
namespace {

// Tells the tracer of the plan, which the executor shows it only launch by launch.
class TracedDevice : public Device {
 public:
  TracedDevice(const TraceRequest& request, Arch arch, Trace& trace)
      : tracer_(request, trace), executor_(executor::open_executor({.arch = arch, .observer = &tracer_})) {}

  std::string name() const override { return executor_->name(); }

  RunReport run(std::span<const Binding> bindings, std::span<const Launch> launches,
                const RunOptions& options) override {
    tracer_.begin(launches);
    RunReport report = executor_->run(bindings, launches, options);
    tracer_.end();
    return report;
  }

 private:
  executor::Tracer tracer_;
  std::unique_ptr<Device> executor_;
};

}  // namespace

Trace trace_run(const TraceRequest& request, const CodeObject& code, const std::function<void(Device&)>& run) {
  const Architecture* arch = find_architecture(executor::load_code(code)->arch);
  if (arch == nullptr) throw Unsupported(code.name + " is not code for " + architecture_names());
  Trace trace;
  TracedDevice device(request, arch->id, trace);
  run(device);
  return trace;
}
#else
Trace trace_run(const TraceRequest& /*request*/, const CodeObject& /*code*/,
                const std::function<void(Device&)>& /*run*/) {
  throw Unsupported("a trace needs the executor, which this build lacks");
}
#endif

}  // namespace attest
