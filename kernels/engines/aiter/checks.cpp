#include "attest/kernels/engines/aiter/checks.hpp"

#include <fmt/format.h>

#include <array>
#include <cmath>

namespace attest::aiter {
namespace {

// A feature's cause key, and the ports that ask for it. One without ports is asked for by an attribute.
struct FeatureCause {
  Feature feature;
  const char* cause;
  std::vector<Port> ports;
  const char* attribute = nullptr;
};

const std::array<FeatureCause, 22> kFeatureCauses{{
    {Feature::Bias, "attn_mask", {Port::Bias}},
    {Feature::BiasGradient, "attn_mask", {Port::DBias}},
    {Feature::Alibi, "alibi_mask", {}, "alibi_mask"},
    {Feature::Softcap, "softcap", {}, "attest_softcap"},
    {Feature::Sink, "sinks", {Port::Sink}},
    {Feature::SinkGradient, "sinks", {Port::DSink}},
    {Feature::BlockMask, "block_mask", {Port::BlockMask}},
    {Feature::DropoutMask, "dropout", {Port::DropoutMask}},
    {Feature::DropoutPhilox, "dropout", {}, "dropout_probability"},
    {Feature::RngDump, "dropout", {Port::RngDump}},
    {Feature::Paged, "paged_kv", {Port::PageTableK, Port::PageTableV}},
    {Feature::PackedTable, "page_table", {}, "a page table's ragged_offset"},
    {Feature::Padded, "padding", {Port::SeqLenQ, Port::SeqLenKv}},
    {Feature::RaggedQ, "ragged", {}, "q's ragged_offset"},
    {Feature::RaggedKv, "ragged", {}, "k's ragged_offset"},
    {Feature::Stats, "stats", {Port::Stats}},
    {Feature::MaxSumExp, "stats", {Port::Max, Port::SumExp}},
    {Feature::Descale, "fp8", {Port::DescaleQ, Port::DescaleK, Port::DescaleV}},
    {Feature::ScaleS, "fp8", {Port::ScaleS, Port::DescaleS}},
    {Feature::ScaleO, "fp8", {Port::ScaleO}},
    {Feature::Amax, "fp8", {Port::AmaxS, Port::AmaxO}},
    {Feature::Deterministic, "deterministic", {}, "is_deterministic_algorithm"},
}};

Decline decline_feature(const Problem& problem, const FeatureCause& entry) {
  for (const Port port : entry.ports) {
    if (!problem.has(port)) continue;
    return {entry.cause,
            fmt::format("{} is tensor {}, and these kernels take none", name_of(port), problem.tensor(port).uid)};
  }
  const std::string_view field = entry.attribute != nullptr ? entry.attribute : name_of(entry.feature);
  return {entry.cause, fmt::format("{} is set, and these kernels lack it", field)};
}

Refusal check_scale_on_host(const Problem& problem) {
  if (!problem.has(Port::Scale)) return {};
  const Tensor& scale = problem.tensor(Port::Scale);
  if (scale.baked_value || scale.runtime_scalar) return {};
  return Decline{"scale_tensor", fmt::format("scale is tensor {} in device memory, not a value", scale.uid)};
}

}  // namespace

Refusal check_features(const Problem& problem, Features allowed) {
  const Features refused = features_of(problem).without(allowed);
  if (refused.has(Feature::UnequalKvHeads)) {
    return Decline{"gqa", fmt::format("k has {} heads and v has {}", problem.k_heads, problem.v_heads)};
  }
  for (const FeatureCause& entry : kFeatureCauses) {
    if (refused.has(entry.feature)) return decline_feature(problem, entry);
  }
  for (const Feature feature : all_features()) {
    if (refused.has(feature)) return decline_feature(problem, {feature, "feature"});
  }
  return check_scale_on_host(problem);
}

Refusal check_type(const Problem& problem, std::span<const Port> ports, DataType type) {
  for (const Port port : ports) {
    if (problem.has(port) && problem.layout(port).type != type) return decline_type(problem, port, name_of(type));
  }
  return {};
}

Refusal check_sizes(const Problem& problem) {
  for (const auto& [field, size] : {std::pair{"B", problem.batches},
                                    {"Hq", problem.q_heads},
                                    {"Sq", problem.max_queries},
                                    {"Skv", problem.max_keys}}) {
    if (size > kMaxInt) return Decline{"size_limit", fmt::format("{} is {}, which does not fit an int", field, size)};
  }
  return {};
}

Refusal check_columns(const Problem& problem, std::span<const Port> ports) {
  for (const Port port : ports) {
    if (!problem.has(port)) continue;
    if (Refusal refusal = check_stride(problem, port, 3, 1)) return refusal;
  }
  return {};
}

Refusal check_stride(const Problem& problem, Port port, int axis, int64_t expected) {
  const Layout& layout = problem.layout(port);
  // The row stride of a ragged tensor also leads from one sequence to the next.
  const bool unused = layout.shape[axis] == 1 && (axis != 2 || layout.storage != Storage::Ragged);
  if (unused || layout.strides[axis] == expected) return {};
  return Decline{"layout",
                 fmt::format("{} strides[{}] is {}, not {}", name_of(port), axis, layout.strides[axis], expected)};
}

Refusal check_scale(const Problem& problem, double fixed, std::string_view spelt) {
  if (std::abs(problem.scale - fixed) <= fixed * 0x1p-23) return {};
  return Decline{"scale", fmt::format("the scale is {}, and the launcher fixes it at {}", problem.scale, spelt)};
}

Refusal check_descales(const Problem& problem, std::span<const Port> operands, DataType type, int64_t rows,
                       int64_t columns) {
  for (const Port operand : operands) {
    const Port port = descale_of(operand);
    if (!problem.has(port)) return Decline{"fp8", fmt::format("{} is unset, and these kernels need it", name_of(port))};
    const Layout& descale = problem.layout(port);
    if (descale.type != type) return decline_type(problem, port, name_of(type));
    const bool fits_rows = descale.block[2] >= rows || (descale.shape[2] == 1 && descale.storage != Storage::Paged);
    if (fits_rows && descale.block[3] >= columns) continue;
    return Decline{"fp8", fmt::format("{} changes within the block of {} for which the kernel takes one descale",
                                      name_of(port), name_of(operand))};
  }
  return {};
}

Decline decline_type(const Problem& problem, Port port, std::string_view expected) {
  return {"data_type",
          fmt::format("{} data_type is {}, not {}", name_of(port), name_of(problem.layout(port).type), expected)};
}

Decline decline_16_bit(const Problem& problem) {
  return decline_type(problem, Port::Q, fmt::format("{} or {}", name_of(DataType::BFloat16), name_of(DataType::Half)));
}

Decline decline_option(const Options::value_type& option) {
  return {option.first, fmt::format("option {} is {}: this kernel has no such variant", option.first, option.second)};
}

Decline decline_head_size(const Problem& problem) {
  return {"head_size", fmt::format("Dqk is {} and Dv is {}: no such {} kernel", problem.qk_dim, problem.v_dim,
                                   name_of(problem.layout(Port::Q).type))};
}

}  // namespace attest::aiter
