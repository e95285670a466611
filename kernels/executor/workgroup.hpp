// Runs the workgroups of a launch, one at a time, and keeps what it saw. Each thread has its own.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_set>
#include <vector>

#include "attest/kernels/executor/dispatch.hpp"
#include "attest/kernels/executor/sanitizers/lds_monitor.hpp"
#include "attest/kernels/executor/wave.hpp"

namespace attest::executor {

// A diagnostic with the place of its workgroup in the launch's order.
struct Observation {
  uint64_t order = 0;
  Diagnostic diagnostic;
};

class Workgroup {
 public:
  void begin_launch(const Dispatch& dispatch);
  // False if the launch cannot go on. `order` must grow from call to call.
  bool run(const Dim3& id, uint64_t order);

  std::vector<Observation>& observations() { return observations_; }
  const std::vector<uint8_t>& blocks_run() const { return blocks_run_; }
  uint64_t instructions() const { return instructions_; }

  const Dispatch& dispatch() const { return *dispatch_; }
  const Dim3& id() const { return id_; }
  std::span<std::byte> lds() { return std::as_writable_bytes(std::span(lds_)); }
  LdsMonitor* lds_monitor() { return dispatch_->options->sanitize ? &lds_monitor_ : nullptr; }

  // True once for each instruction, verdict and kind in a launch. Ask before composing a message.
  bool is_new(const Wave& wave, Verdict verdict, FaultKind kind);
  // Blames the wave's current instruction. `address` is the device address involved, if any.
  void report(const Wave& wave, Verdict verdict, FaultKind kind, std::string message,
              std::optional<uint64_t> address = std::nullopt);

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
  void check_barrier();

  const Dispatch* dispatch_ = nullptr;
  Dim3 id_{};
  uint64_t order_ = 0;
  std::vector<std::unique_ptr<Wave>> waves_;
  Wave* running_ = nullptr;
  std::vector<uint32_t> lds_;
  LdsMonitor lds_monitor_;
  uint64_t shuffle_state_ = 0;

  std::vector<Observation> observations_;
  std::unordered_set<uint64_t> reported_;
  std::vector<uint8_t> blocks_run_;
  uint64_t instructions_ = 0;
};

}  // namespace attest::executor
