// What an engineer can ask of one run on the executor: who stored these bytes, and what did this wave hold there?
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "attest/kernels/device.hpp"
#include "attest/kernels/source_lines.hpp"
#include "attest/kernels/tracing/watch.hpp"

namespace attest {

struct WaveId {
  size_t launch = 0;  // a position in the plan
  Dim3 workgroup{};
  int wave = 0;

  bool operator==(const WaveId&) const = default;
};

struct WatchedBytes {
  std::optional<BufferId> buffer;  // none: any address that is far from every buffer
  int64_t offset = 0;              // may lie outside the buffer
  uint32_t count = 1;              // at most 8
};

struct TraceRequest {
  std::optional<WatchedBytes> bytes;
  std::optional<WaveId> wave;
  std::vector<Breakpoint> breakpoints;  // of that wave
  std::vector<Watch> watches;
  size_t max_stores = 1;
  size_t max_hits = 1;
};

struct TracedInstruction {
  uint64_t address = 0;
  std::string text;
  SourceChain source;
};

struct Store {
  WaveId by;
  int lane = 0;
  TracedInstruction instruction;
  uint64_t address = 0;           // in device memory, of the lane's first byte
  std::optional<uint64_t> after;  // the watched bytes once the instruction has run, if they lie in a buffer
};

// The wave is about to run the instruction.
struct Hit {
  TracedInstruction instruction;
  uint64_t exec = 0;
  std::vector<std::vector<uint32_t>> words;  // for each watch; a vector register has 64, by lane
  bool stores = false;                       // it then stored to the watched bytes
};

struct TracedLaunch {
  std::string kernel;
  std::string symbol;
};

struct Trace {
  std::vector<TracedLaunch> launches;
  std::vector<Store> stores;  // in order: the first max_stores - 1, and the last
  uint64_t store_count = 0;
  bool wave_ran = false;
  std::vector<Hit> hits;  // the first max_hits
  uint64_t hit_count = 0;
};

// Calls `run` with a traced copy of `device`, which it must not ask to sanitize. Throws InputError for a breakpoint or
// a watch that the wave's kernel does not have, and Unsupported unless the device is the executor.
Trace trace_run(const TraceRequest& request, const Device& device, const std::function<void(Device&)>& run);

}  // namespace attest
