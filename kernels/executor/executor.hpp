// The device "cpu": runs gfx942 and gfx950 code objects instruction by instruction. See docs/executor.md.
#pragma once

#include <memory>
#include <optional>

#include "attest/kernels/device.hpp"
#include "attest/kernels/executor/instruction.hpp"

namespace attest::executor {

class Observer;

struct ExecutorSettings {
  Arch arch = Arch::Gfx942;
  HostLevel level = best_host_level();
  std::optional<uint64_t> wave_budget;  // of instructions; by default it follows the size of the buffers
  bool exact_mfma = false;              // CDNA3's arithmetic bit for bit, in place of the fast form
  Observer* observer = nullptr;
};

std::unique_ptr<Device> open_executor(const ExecutorSettings& settings);

}  // namespace attest::executor
