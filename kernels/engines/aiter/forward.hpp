// What the routing of fmha_v3_fwd hands to its launcher.
#pragma once

#include <memory>

#include "attest/kernels/engines/aiter/masks.hpp"
#include "attest/kernels/engines/aiter/options.hpp"
#include "attest/kernels/engines/aiter/tree.hpp"

namespace attest::aiter {

// A row of fmha_fwd.csv, for one chip.
struct ForwardKernel {
  DataType type;
  int qk_dim;
  int v_dim;
  Mask mask;
  bool grouped;
  Conversion conversion;
  bool mi308;
  int query_tile;
  int key_tile;
  std::shared_ptr<const Kernel> kernel;
};

Plan plan_forward(const Problem& problem, const ForwardKernel& chosen, const Dialect& dialect, const Sample& sample);

}  // namespace attest::aiter
