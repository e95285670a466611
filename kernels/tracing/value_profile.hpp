// How near each integer comparison of a kernel came to going another way, for guidance to work on.
#pragma once

#include <cstdint>
#include <map>
#include <memory>

#include "attest/kernels/device.hpp"

namespace attest {

// A multiplication counts as two comparisons: of its product with 2^24, and with 2^31.
struct ComparedValues {
  enum Relation : uint8_t { kLess = 1, kEqual = 2, kGreater = 4 };

  uint8_t relations = 0;   // those that held in any lane
  int64_t difference = 0;  // the first operand less the second, where they came nearest
};

// By a number that stands for the kernel and the instruction.
using ValueProfile = std::map<uint64_t, ComparedValues>;

class ValueProfiler {
 public:
  ValueProfiler();
  ~ValueProfiler();

  // The same device, watched. Null unless it is the executor. The profiler must outlive it.
  std::unique_ptr<Device> attach(const Device& device);

  // Only what runs between these two is profiled.
  void start();
  ValueProfile stop();

 private:
  class Watcher;
  std::unique_ptr<Watcher> watcher_;
};

}  // namespace attest
