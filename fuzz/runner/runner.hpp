// The one way through: case, route, device, oracle, verdict. Every command loops around this.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "attest/fuzz/runner/outcome.hpp"
#include "attest/fuzz/runner/target.hpp"
#include "attest/kernels/engine.hpp"
#include "attest/oracles/oracle.hpp"
#include "attest/reference/support/random.hpp"

namespace attest {

// How hard to look. Values, bounds, waits and hangs are always checked.
struct Scrutiny {
  bool sanitize = false;            // look for races and uninitialised data
  std::vector<Schedule> schedules;  // run the case again under each
  bool explain = true;              // draw pictures, and tell a wrong mask from a wrong value by further runs
  bool whole = false;               // never sample, however large the case
  bool digest = false;              // hash the outputs
  bool keep_run = false;            // fill Outcome::run
  bool only_route = false;          // the case passes if the engine accepts it

  static Scrutiny full() { return {true, {Schedule::Ascending, Schedule::Descending, Schedule::Shuffled}}; }
  // For one of many drawn cases.
  static Scrutiny drawn(Random& random, const Problem& problem);
};

// Data that came with a case and replaces what its recipes and the oracle would give.
struct StoredData {
  TensorData inputs;
  std::optional<Expected> expected;
};

// Not for use by two threads at once.
class Runner {
 public:
  Runner(std::shared_ptr<const Engine> engine, std::unique_ptr<Device> device, int threads = 1,
         std::shared_ptr<const Engine> gpu_oracle = nullptr);
  explicit Runner(const Target& target, int threads = 1);

  const Engine& engine() const { return *engine_; }
  const Device& device() const { return *device_; }
  void use(std::unique_ptr<Device> device) { device_ = std::move(device); }

  // Throws only InputError, for a case that lacks its integers or has a bad option.
  Outcome run(const Case& spec, const Scrutiny& scrutiny = {}, const StoredData* stored = nullptr);

  // For a case that breaks the contract on purpose: it passes if the engine refuses it, and is declined if attest
  // itself must, because the engine sees only valid graphs.
  Outcome expect_rejection(const Case& spec);

 private:
  std::shared_ptr<const Engine> engine_;
  std::unique_ptr<Device> device_;
  int threads_;
  std::shared_ptr<const Engine> gpu_oracle_;  // the reference, if it is to look at large cases
};

// Throws InputError for a value that the engine does not list, or a name that is nearly one of its own. Options of
// other engines are left alone, so that a case from one engine replays on another.
void check_option_values(const Engine& engine, const Options& options);

}  // namespace attest
