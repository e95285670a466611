#include "attest/kernels/engines/cudnn/limits.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace attest::cudnn {
namespace {

using enum Feature;

constexpr Features kCommon{Padded, RaggedQ,     RaggedKv, Gqa,         UnequalKvHeads, Causal, RightBound,
                           Window, BottomRight, Bias,     ScaleTensor, Alibi,          Sink};
constexpr Features kFp8{Descale, ScaleS, ScaleO, Amax};
// The stream of seeded dropout is not the contract's (rule 13).
constexpr Features kNever{Softcap, DropoutMask, DropoutPhilox, RngDump, BlockDescale, View, FirstKeys, CuSeqLen};

std::optional<Decline> check_features(const Problem& problem) {
  const Features used = features_of(problem);
  const bool fp8 = is_fp8(problem.layout(Port::Q).type);
  for (const Feature feature : all_features()) {
    if (kNever.has(feature) && used.has(feature)) return Decline{"feature", fmt::format("{} is set", name_of(feature))};
    if (kFp8.has(feature) && used.has(feature) != fp8) {
      return Decline{"fp8", fmt::format("{} goes with fp8 inputs, always and only", name_of(feature))};
    }
  }
  for (const Port port : {Port::DescaleQ, Port::DescaleK, Port::DescaleV, Port::AmaxS, Port::AmaxO}) {
    if (fp8 && !problem.has(port)) return Decline{"fp8", fmt::format("{} is missing", name_of(port))};
  }
  return std::nullopt;
}

std::optional<Decline> check_tensor(const Problem& problem, Port port) {
  const Tensor& tensor = problem.tensor(port);
  if (tensor.ragged_multiplier != 1) return Decline{"ragged", fmt::format("{} has a multiplier", name_of(port))};
  if (tensor.runtime_scalar && port != Port::Scale) {
    return Decline{"scalar", fmt::format("{} is passed by value", name_of(port))};
  }
  return std::nullopt;
}

}  // namespace

std::vector<KernelProfile> profiles() {
  const KernelProfile common{.optional = kCommon,
                             .types = {DataType::BFloat16, DataType::Half},
                             .head_sizes = {{32, 32}, {64, 64}, {72, 40}, {128, 128}, {192, 128}, {256, 256}},
                             .query_tile = 64,
                             .key_tile = 128};
  std::vector<KernelProfile> profiles(3, common);
  profiles[0].name = "cudnn/forward";
  profiles[0].optional = kCommon | Features{Stats, MaxSumExp};
  profiles[1].name = "cudnn/paged";
  profiles[1].required = {Paged};
  profiles[1].optional = kCommon | Features{Stats, MaxSumExp, PackedTable};
  profiles[2].name = "cudnn/backward";
  profiles[2].required = {Backward};
  profiles[2].optional = kCommon | Features{BiasGradient, SinkGradient, Deterministic};
  return profiles;
}

std::string kernel_name(const Problem& problem) {
  if (problem.is_backward()) return "cudnn/backward";
  return features_of(problem).has(Paged) ? "cudnn/paged" : "cudnn/forward";
}

std::optional<Decline> check_limits(const Problem& problem) {
  if (auto decline = check_features(problem)) return decline;
  for (const Port port : all_ports()) {
    if (!problem.has(port)) continue;
    if (auto decline = check_tensor(problem, port)) return decline;
  }
  return std::nullopt;
}

// With grouped heads, dK and dV pass through a workspace in the inputs' type, one query head at a time.
Numerics numerics_of(const Problem& problem) {
  const DataType type = problem.layout(Port::Q).type;
  Numerics numerics{.weights = type, .flushes_subnormals = true};
  if (problem.is_backward() && problem.q_heads > std::min(problem.k_heads, problem.v_heads))
    numerics.partial_dkv = type;
  return numerics;
}

}  // namespace attest::cudnn
