// Runs the workgroups of a launch, one at a time, and keeps what it saw. Each thread has its own.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "attest/kernels/executor/dispatch.hpp"
#include "attest/kernels/executor/observation.hpp"
#include "attest/kernels/executor/sanitizers/access_log.hpp"
#include "attest/kernels/executor/sanitizers/garbage_watch.hpp"
#include "attest/kernels/executor/sanitizers/lds_monitor.hpp"
#include "attest/kernels/executor/wave.hpp"

namespace attest::executor {

class MemoryRaces;

class Workgroup {
 public:
  void begin_launch(const Dispatch& dispatch, MemoryRaces* races);  // null unless they are looked for
  // False if the launch cannot go on. `order` must grow from call to call.
  bool run(const Dim3& id, uint64_t order);

  std::vector<Observation>& observations() { return observations_; }
  const std::vector<uint8_t>& blocks_run() const { return blocks_run_; }
  uint64_t instructions() const { return instructions_; }

  const Dispatch& dispatch() const { return *dispatch_; }
  const Dim3& id() const { return id_; }
  std::span<std::byte> lds() { return std::as_writable_bytes(std::span(lds_)); }
  LdsMonitor* lds_monitor() { return dispatch_->options->sanitize ? &lds_monitor_ : nullptr; }
  GarbageWatch& garbage_watch() { return garbage_watch_; }
  AccessLog* access_log();  // null unless races are looked for

  // True once for each instruction, verdict and kind in a launch. Ask before composing a message.
  bool is_new(const Wave& wave, Verdict verdict, FaultKind kind) { return is_tightest(wave, verdict, kind, {}); }
  // Also true each time that the margin is less than before.
  bool is_tightest(const Wave& wave, Verdict verdict, FaultKind kind, Margin margin);
  // Blames the wave's current instruction. `address` is the device address involved, if any.
  void report(const Wave& wave, Verdict verdict, FaultKind kind, std::string message,
              std::optional<uint64_t> address = std::nullopt);
  // For coming too soon after the instruction at `other_address`.
  void report(const Wave& wave, Verdict verdict, FaultKind kind, const std::string& message, Margin margin,
              uint32_t other_address);

 private:
  std::span<const std::unique_ptr<Wave>> waves() const { return std::span(waves_).first(dispatch_->waves()); }
  void fill_with_garbage(Wave& wave) const;
  void start_wave(Wave& wave, int index);
  void start_lds();
  // Runs `steps` instructions, then up to `unseen_steps` that touch no memory. Returns how many ran.
  uint64_t advance(Wave& wave, uint32_t steps, uint32_t unseen_steps);
  void run_fairly_to_barrier();
  void run_unfairly_to_barrier();
  bool release_barrier();
  void tell_monitors_of_barrier();

  const Dispatch* dispatch_ = nullptr;
  Dim3 id_{};
  uint64_t order_ = 0;
  std::vector<std::unique_ptr<Wave>> waves_;
  Wave* running_ = nullptr;
  std::vector<uint32_t> lds_;
  LdsMonitor lds_monitor_;
  GarbageWatch garbage_watch_;
  MemoryRaces* races_ = nullptr;
  AccessLog access_log_;
  uint64_t shuffle_state_ = 0;

  std::vector<Observation> observations_;
  std::unordered_map<uint64_t, int64_t> reported_;  // with the least margin
  std::vector<uint8_t> blocks_run_;
  uint64_t instructions_ = 0;
};

}  // namespace attest::executor
