#include "attest/kernels/tracing/trace.hpp"

#include "attest/reference/support/error.hpp"

#ifdef ATTEST_HAS_EXECUTOR
#include "attest/kernels/executor/tracer.hpp"
#endif

namespace attest {

#ifdef ATTEST_HAS_EXECUTOR
namespace {

// Tells the tracer of the plan, which the executor shows it only launch by launch.
class TracedDevice : public Device {
 public:
  TracedDevice(const TraceRequest& request, const Device& device, Trace& trace)
      : tracer_(request, trace), executor_(device.observed_by(tracer_)) {
    if (!executor_) throw Unsupported("only the device cpu can be traced, not " + device.name());
  }

  std::string name() const override { return executor_->name(); }

  RunReport run(std::span<const Binding> bindings, std::span<const Launch> launches,
                const RunOptions& options) override {
    tracer_.begin(launches);
    RunReport report = executor_->run(bindings, launches, options);
    tracer_.end();
    return report;
  }

  RunReport run_host_code(std::span<const Binding> bindings, const HostCode& host_code,
                          const RunOptions& options) override {
    const auto traced_code = [&](std::span<const Binding> given, const Launcher& launcher) {
      host_code(given, [&](std::span<const Binding> memory, std::span<const Launch> launches) {
        tracer_.begin(launches);
        const bool is_whole = launcher(memory, launches);
        tracer_.end();
        return is_whole;
      });
    };
    return executor_->run_host_code(bindings, traced_code, options);
  }

 private:
  executor::Tracer tracer_;
  std::unique_ptr<Device> executor_;
};

}  // namespace

Trace trace_run(const TraceRequest& request, const Device& device, const std::function<void(Device&)>& run) {
  Trace trace;
  TracedDevice traced(request, device, trace);
  run(traced);
  return trace;
}
#else
Trace trace_run(const TraceRequest& /*request*/, const Device& /*device*/,
                const std::function<void(Device&)>& /*run*/) {
  throw Unsupported("a trace needs the executor, which this build lacks");
}
#endif

}  // namespace attest
