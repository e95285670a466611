// What the routing of fmha_v3_bwd hands to its launcher.
#pragma once

#include <memory>

#include "attest/kernels/engines/aiter/masks.hpp"
#include "attest/kernels/engines/aiter/options.hpp"
#include "attest/kernels/engines/aiter/tree.hpp"

namespace attest::aiter {

// A row of any of the four tables of fmha_v3_bwd.
struct BackwardKernel {
  std::optional<DataType> type;
  int qk_dim;
  int v_dim;
  Mask mask;
  bool fp32_atomics;
  bool any_length;     // pssk: Sq and Skv may differ and need not be whole tiles
  bool any_head_size;  // pddv: the head size may be below the kernel's
  bool grouped;
  Conversion conversion;
  int query_tile;  // 0 before and after the main pass
  int tile;        // the rows of one workgroup: keys in the main pass, else queries
  std::shared_ptr<const Kernel> kernel;
};

struct BackwardPasses {
  const BackwardKernel* pre = nullptr;   // D = rowsum(dO * O)
  const BackwardKernel* main = nullptr;  // dK, dV, and dQ by atomic adds
  const BackwardKernel* post = nullptr;  // from the workspace to dQ; null if the adds go to dQ itself
};

// The launcher's seqlen_q. In group mode the kernels take the head stride of Stats for it when they address the dQ
// workspace, so the token axis must count as that long, with unused rows at its end.
int64_t query_rows(const Problem& problem);

Plan plan_backward(const Problem& problem, const BackwardPasses& passes, const Sample& sample);

// The bytes of the largest workspace that plan_backward makes, at most.
double workspace_bytes(const Problem& problem);

// The last step of AITER's entry points.
void sum_head_groups(const Problem& problem, const Sample& sample, const Plan& plan, TensorData& data);

}  // namespace attest::aiter
