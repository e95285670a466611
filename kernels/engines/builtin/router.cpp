#include "attest/kernels/engines/builtin/router.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "attest/kernels/engines/builtin/arguments.hpp"

namespace attest::builtin {
namespace {

using Objection = std::optional<Decline>;

constexpr int64_t kMaxGridExtent = 65535;

bool is_one_of(auto value, std::initializer_list<decltype(value)> choices) {
  return std::find(choices.begin(), choices.end(), value) != choices.end();
}

Objection check_features(const Problem& problem) {
  const Features unserved = features_of(problem).without(served_features());
  for (const Feature feature : all_features()) {
    if (unserved.has(feature)) return Decline{"feature", fmt::format("{} is not implemented", name_of(feature))};
  }
  if (problem.has(Port::RngDump) && problem.dropout != Dropout::Philox) {
    return Decline{"feature", "rng_dump is implemented only for seeded dropout"};
  }
  return std::nullopt;
}

bool serves_type(const Problem& problem, Port port, DataType type) {
  switch (port) {
    case Port::K:
    case Port::V:
    case Port::O:
      return type == problem.layout(Port::Q).type;
    case Port::Stats:
    case Port::Max:
    case Port::SumExp:
    case Port::DropoutMask:
    case Port::RngDump:
      return type == DataType::Float;
    case Port::SeqLenQ:
    case Port::SeqLenKv:
    case Port::Seed:
    case Port::Offset:
      return is_one_of(type, {DataType::Int32, DataType::Int64});
    case Port::PageTableK:
    case Port::PageTableV:
      return type == DataType::Int32;
    case Port::BlockMask:
      return type == DataType::UInt8;
    default:
      return is_one_of(type, {DataType::BFloat16, DataType::Half, DataType::Float});
  }
}

Objection check_alignment(const Tensor& tensor) {
  if (tensor.alignment % size_of(tensor.type) == 0) return std::nullopt;
  return Decline{"alignment",
                 fmt::format("tensor {} has alignment {}, which splits its elements", tensor.uid, tensor.alignment)};
}

bool may_be_ragged(const Problem& problem, Port port) {
  return problem.layout(port).storage == Storage::Ragged &&
         is_one_of(port, {Port::Q, Port::K, Port::V, Port::O, Port::Stats, Port::Max, Port::SumExp, Port::PageTableK,
                          Port::PageTableV});
}

Objection check_tensor(const Problem& problem, Port port) {
  const Tensor& tensor = problem.tensor(port);
  if (!serves_type(problem, port, tensor.type)) {
    return Decline{"data_type", fmt::format("{} is {}", name_of(port), name_of(tensor.type))};
  }
  if (tensor.ragged_offset) {
    if (!may_be_ragged(problem, port)) {
      return Decline{"ragged", fmt::format("{} has ragged offsets", name_of(port))};
    }
    if (auto objection = check_alignment(*problem.graph().find(*tensor.ragged_offset))) return objection;
  }
  return check_alignment(tensor);
}

Objection check_tensors(const Problem& problem) {
  for (const Port port : all_ports()) {
    if (!problem.has(port)) continue;
    if (auto objection = check_tensor(problem, port)) return objection;
  }
  return std::nullopt;
}

Objection check_sizes(const Problem& problem) {
  struct Limit {
    const char* cause;
    const char* name;
    int64_t value;
    int64_t most;
  };
  const int64_t head_size = max_head_size(size_of(problem.layout(Port::Q).type));
  for (const Limit& limit :
       {Limit{"head_size", "Dqk", problem.qk_dim, head_size}, Limit{"head_size", "Dv", problem.v_dim, head_size},
        Limit{"size_limit", "B", problem.batches, kMaxGridExtent},
        Limit{"size_limit", "Hq", problem.q_heads, kMaxGridExtent},
        Limit{"size_limit", "Sq", problem.max_queries, kMaxLength},
        Limit{"size_limit", "Skv", problem.max_keys, kMaxLength}}) {
    if (limit.value > limit.most) {
      return Decline{limit.cause, fmt::format("{} is {}, above {}", limit.name, limit.value, limit.most)};
    }
  }
  return std::nullopt;
}

}  // namespace

Features served_features() {
  return {Feature::Padded,        Feature::RaggedQ,     Feature::RaggedKv,       Feature::Paged,
          Feature::PackedTable,   Feature::Gqa,         Feature::UnequalKvHeads, Feature::Causal,
          Feature::RightBound,    Feature::Window,      Feature::BottomRight,    Feature::Stats,
          Feature::MaxSumExp,     Feature::ScaleTensor, Feature::Bias,           Feature::Alibi,
          Feature::Sink,          Feature::Softcap,     Feature::BlockMask,      Feature::DropoutMask,
          Feature::DropoutPhilox, Feature::RngDump,     Feature::Deterministic};
}

RouterAnswer default_router(const Problem& problem) {
  for (const auto check : {check_features, check_tensors, check_sizes}) {
    if (auto objection = check(problem)) return *objection;
  }
  return Dispatch{problem.band, static_cast<float>(problem.scale)};
}

}  // namespace attest::builtin
