// What a debugger may watch as the executor runs. With one attached, the executor uses one thread.
#pragma once

#include <cstdint>

#include "attest/kernels/executor/wave.hpp"

namespace attest::executor {

class Observer {
 public:
  virtual ~Observer() = default;

  // `wave.current` is about to run.
  virtual void before(Wave& wave) = 0;
  // It is about to store to, or update, these bytes of device memory.
  virtual void writes(Wave& wave, int lane, uint64_t address, uint32_t bytes) = 0;
};

}  // namespace attest::executor
