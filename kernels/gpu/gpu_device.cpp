#include "attest/kernels/gpu/gpu_device.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "attest/kernels/gpu/gpu_buffer.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/stopwatch.hpp"
#include "device_code/scan.hpp"

namespace attest::gpu {
namespace {

using Cause = DriverError::Cause;

// Other workers may hold the memory for a moment.
constexpr int kAttempts = 4;
constexpr std::chrono::milliseconds kRetryDelay{250};

Diagnostic blame(const std::string& kernel, const DriverError& error) {
  Diagnostic diagnostic{.message = error.what(), .kernel = kernel};
  if (error.cause() == Cause::BadAddress) diagnostic.kind = FaultKind::OutOfBounds;
  if (error.cause() == Cause::Hang) diagnostic.kind = FaultKind::Hang;
  if (error.cause() == Cause::Unavailable || error.cause() == Cause::OutOfMemory)
    diagnostic.verdict = Verdict::Unjudged;
  return diagnostic;
}

void wait_for_gpu(Session& session) {
  session.call([](Driver& driver, std::string&) { driver.wait(); });
}

}  // namespace

GpuDevice::GpuDevice(const std::string& runtime) : runtime_(runtime), session_(session_of(runtime)) {
  try {
    const auto lock = session_.lock();
    arch_ = session_.call([](Driver& driver, std::string& arch) { arch = driver.arch(); });
  } catch (const DriverError& error) {
    session_.stop();
    throw Unsupported(fmt::format("the device {} has no GPU to run on: {}", runtime, error.what()));
  }
  if (const std::string_view image = device_code::scan(arch_); !image.empty()) {
    scanner_ = {"scan", std::string(image), "scan"};
  }
}

void GpuDevice::start(const Launch& launch, const Addresses& addresses) {
  if (std::count(launch.grid.begin(), launch.grid.end(), 0) > 0) return;
  std::string arguments(reinterpret_cast<const char*>(launch.arguments.data()), launch.arguments.size());
  for (const PointerArgument& pointer : launch.pointers) {
    const Address address = addresses.at(pointer.buffer) + pointer.byte_offset;
    arguments.replace(pointer.position, sizeof address, reinterpret_cast<const char*>(&address), sizeof address);
  }
  void* const function = session_.function(*launch.code, launch.symbol);
  const LaunchShape shape{launch.grid, launch.block, launch.dynamic_lds_bytes};
  session_.call([=](Driver& driver, std::string& bytes) { driver.launch(function, shape, bytes); }, arguments);
}

RunReport GpuDevice::run(std::span<const Binding> bindings, std::span<const Launch> launches,
                         const RunOptions& options) {
  std::vector<Step> steps;
  for (auto first = launches.begin(); first != launches.end();) {
    const auto end = std::find_if(first, launches.end(), [&](const Launch& next) { return next.code != first->code; });
    steps.push_back({first->code->name, [this, alike = std::span(first, end)](const Addresses& addresses) {
                       for (const Launch& launch : alike) start(launch, addresses);
                     }});
    first = end;
  }
  return run_steps(bindings, steps, options.placement);
}

void GpuDevice::attempt(std::span<const Binding> bindings, std::span<const Step> steps, const Placement& placement,
                        RunReport& report) {
  Arena arena(session_);
  std::vector<GpuBuffer> buffers;
  Addresses addresses;
  for (const Binding& binding : bindings) {
    binding.store_pointers([&](BufferId id) { return addresses.at(id); });
    addresses[binding.id] = buffers.emplace_back(arena, binding, placement, scanner_ ? &*scanner_ : nullptr).address();
  }
  wait_for_gpu(session_);
  const Stopwatch clock;
  for (const Step& step : steps) {
    try {
      step.start(addresses);
      wait_for_gpu(session_);
    } catch (const DriverError& error) {
      report.is_aborted = true;
      return report.diagnostics.push_back(blame(step.kernel, error));
    }
  }
  usage_ = {clock.seconds(), arena.bytes()};
  for (const GpuBuffer& buffer : buffers) buffer.collect(report.diagnostics);
}

RunReport GpuDevice::run_steps(std::span<const Binding> bindings, std::span<const Step> steps,
                               const Placement& placement) {
  const auto lock = session_.lock();
  RunReport report;
  for (int attempts = 1; report.diagnostics.empty(); ++attempts) {
    try {
      attempt(bindings, steps,
              {placement.exact_alignment, placement.straddle && attempts == 1, placement.start_offsets}, report);
      break;
    } catch (const DriverError& error) {
      if (error.cause() != Cause::OutOfMemory || attempts == kAttempts) {
        report.diagnostics.push_back({.verdict = Verdict::Unjudged, .message = error.what()});
      } else if (attempts > 1) {
        std::this_thread::sleep_for(kRetryDelay);
      }
    }
  }
  // A guard zone does not tell which step wrote to it. The main kernel lies between those that prepare and finish.
  for (Diagnostic& diagnostic : report.diagnostics) {
    if (diagnostic.kernel.empty() && !steps.empty()) diagnostic.kernel = steps[steps.size() / 2].kernel;
  }
  return report;
}

std::optional<std::string> installed_gpu(const std::string& runtime) {
  if (access(runtime == "hip" ? "/dev/kfd" : "/dev/nvidiactl", F_OK) != 0) return std::nullopt;
  try {
    return GpuDevice(runtime).arch();
  } catch (const Unsupported&) {
    return std::nullopt;
  }
}

}  // namespace attest::gpu
