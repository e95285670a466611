// The device "cpu": runs gfx942 and gfx950 code objects instruction by instruction. See docs/executor.md.
#pragma once

#include <memory>
#include <optional>

#include "attest/kernels/device.hpp"
#include "attest/kernels/executor/instruction.hpp"

namespace attest::executor {

struct ExecutorSettings {
  Arch arch = Arch::Gfx942;
  HostLevel level = best_host_level();
  std::optional<uint64_t> wave_budget;  // of instructions; by default it follows the size of the buffers
};

std::unique_ptr<Device> open_executor(const ExecutorSettings& settings);

}  // namespace attest::executor
