// One launch, checked and made ready as the runtime and the command processor would.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "attest/kernels/device.hpp"
#include "attest/kernels/executor/address_space.hpp"
#include "attest/kernels/executor/program.hpp"
#include "attest/kernels/executor/sanitizers/probe.hpp"

namespace attest::executor {

class Observer;

struct Dispatch {
  const Launch* launch = nullptr;
  const RunOptions* options = nullptr;
  const Probe* probe = nullptr;
  const AddressSpace* space = nullptr;
  std::shared_ptr<const LoadedCode> code;
  const Program* program = nullptr;
  Arch arch = Arch::Gfx942;
  HostLevel level = HostLevel::Baseline;
  uint64_t wave_budget = 0;  // of instructions
  bool exact_mfma = false;
  Observer* observer = nullptr;

  uint64_t code_base = 0;
  uint32_t lds_bytes = 0;  // as allocated
  uint32_t block_size = 0;
  SparseBuffer arguments{0};  // the dispatch packet, then the argument block
  std::vector<uint32_t> user_sgprs;

  int waves() const { return static_cast<int>((block_size + kLanes - 1) / kLanes); }
};

// Fills in all that follows from `launch` and `arch`, and maps the code and arguments into `space`.
// Throws Stop for a launch that HIP would refuse or that the executor cannot run.
void prepare_dispatch(Dispatch& dispatch, AddressSpace& space);

}  // namespace attest::executor
