// Forward attention on quantised operands: the rules and the launch of asm_mha_v4_fwd.cu.
#include <fmt/format.h>

#include <algorithm>
#include <numbers>

#include "attest/kernels/engines/aiter/candidates.hpp"
#include "attest/kernels/engines/aiter/columns.hpp"
#include "attest/kernels/engines/aiter/family.hpp"
#include "attest/kernels/engines/aiter/mx_layouts.hpp"
#include "attest/kernels/engines/aiter/tokens.hpp"

namespace attest::aiter {
namespace {

constexpr int kBf16Format = 2;
constexpr int kTuning = 5;
// gfx950's kernels make most of their weights by reading a linear function of the score as the bits of a float. That
// is the chord of 2^x, which lies up to 6.2% above it.
constexpr double kLinearExpError = 0.06;
// Those for fp4 and fp6 take the function as the bits of an fp8 number, and at this weight it reaches 0.
constexpr double kLinearFp8Floor = 0x1p-7;

struct Format {
  DataType type;
  Scaling scaling;
};

struct V4Kernel {
  std::array<Format, 3> formats;  // of Q, K and V
  int query_tile;
  int key_tile;
  std::shared_ptr<const Kernel> kernel;

  const Format& of(Port operand) const { return formats.at(static_cast<size_t>(operand)); }
  // AITER's quantiser multiplies such a Q by the scale and log2(e), and the kernel by neither.
  bool has_scale_in_q() const { return of(Port::Q).scaling == Scaling::PerBlock; }
};

std::optional<Format> format_column(const TableRow& row, Port operand) {
  using enum DataType;
  static const std::map<int, DataType> kTypes{{3, Fp8E4M3}, {4, Fp8E4M3Fnuz}, {7, Fp6E2M3}, {9, Fp4E2M1}, {10, Int8}};
  const auto type = kTypes.find(row.number(fmt::format("{}_format", name_of(operand))));
  const auto scaling = static_cast<Scaling>(row.number(fmt::format("{}_scale_mode", name_of(operand))));
  if (type == kTypes.end()) return std::nullopt;
  const bool is_whole_byte = type->second != Fp6E2M3 && type->second != Fp4E2M1;
  const bool is_known =
      scaling == Scaling::PerBlock
          ? operand != Port::V || !is_whole_byte
          : is_whole_byte && (scaling == Scaling::PerTensor || (scaling == Scaling::PerChannel && operand == Port::V));
  return is_known ? std::optional(Format{type->second, scaling}) : std::nullopt;
}

Encoding encoding_of(const Format& format, Port operand) {
  if (format.scaling == Scaling::PerTensor) return {format.type};
  if (format.scaling == Scaling::PerChannel) return {format.type, DataType::Float, 0, 1};
  return operand == Port::V ? Encoding{format.type, DataType::E8M0, kMxBlock, 1}
                            : Encoding{format.type, DataType::E8M0, 1, kMxBlock};
}

Refusal check_operand(const Problem& problem, Port operand, const Format& format) {
  const std::array ports{operand};
  if (format.scaling == Scaling::PerTensor) return check_scalar_descales(problem, ports);
  const Encoding encoding = encoding_of(format, operand);
  return check_descales(problem, ports, *encoding.descale_type,
                        encoding.block_rows > 0 ? encoding.block_rows : kWholeAxis, encoding.block_columns);
}

Refusal check_graph(const Problem& problem) {
  if (problem.qk_dim != kV4HeadSize || problem.v_dim != kV4HeadSize) return decline_head_size(problem);
  if (Refusal refusal = check_type(problem, std::array{Port::O}, DataType::BFloat16)) return refusal;
  if (Refusal refusal = check_features(problem, kCommonFeatures | Features{Feature::Descale, Feature::BlockDescale}))
    return refusal;
  if (problem.q_heads != problem.k_heads) return Decline{"gqa", "fmha_v4 has a KV head for each query head"};
  if (std::ranges::count(equivalent_masks(problem), Mask::None) == 0) return decline_mask(problem);
  if (Refusal refusal = check_sizes(problem)) return refusal;
  return check_columns(problem, std::array{Port::Q, Port::K, Port::V, Port::O});
}

class ForwardV4 final : public Family {
 public:
  ForwardV4(const Tree& tree, const std::vector<TableRow>& rows) : architecture_(tree.architecture()) {
    for (const TableRow& row : rows) {
      const std::array formats{format_column(row, Port::Q), format_column(row, Port::K), format_column(row, Port::V)};
      const bool is_asked = row.number("o_format") == kBf16Format && row.number("hdim_q") == kV4HeadSize &&
                            row.number("hdim_v") == kV4HeadSize &&
                            row.number("o_scale_mode") + row.number("mask") + row.number("mode") == 0;
      if (is_asked && formats[0] && formats[1] && formats[2]) {
        kernels_.push_back({{*formats[0], *formats[1], *formats[2]},
                            row.positive("ts_qo"),
                            row.positive("ts_kv"),
                            tree.kernel(kForwardV4Folder, row)});
      } else {
        left_out_.emplace(tree.name_of(kForwardV4Folder, row), "the launcher never asks for its row");
      }
    }
  }

  std::vector<KernelProfile> profiles() const override {
    std::vector<KernelProfile> profiles;
    for (const V4Kernel& each : kernels_) {
      KernelProfile& profile = profiles.emplace_back(KernelProfile{.name = each.kernel->name(),
                                                                   .options = {entry_option(Entry::V4)},
                                                                   .required = {Feature::Descale},
                                                                   .types = {each.of(Port::Q).type},
                                                                   .output_types = {DataType::BFloat16},
                                                                   .head_sizes = {{kV4HeadSize, kV4HeadSize}},
                                                                   .query_tile = each.query_tile,
                                                                   .key_tile = each.key_tile});
      for (const Port operand : kOperands) profile.encodings[operand] = encoding_of(each.of(operand), operand);
      if (each.has_scale_in_q()) profile.scale = std::numbers::ln2_v<float>;
    }
    return profiles;
  }

  std::map<std::string, std::string> left_out() const override { return left_out_; }

  std::optional<Numerics> numerics_of(const std::string& kernel, const Problem& problem) const override {
    if (find_kernel(kernels_, kernel) == nullptr) return std::nullopt;
    if (architecture_.has_fnuz()) {
      return Numerics{.weights = architecture_.fp8,
                      .rounding = Rounding::NearestAway,
                      .flushes_subnormals = true,
                      .weight_scale = WeightScale::Score};
    }
    const DataType query = problem.layout(Port::Q).type;
    // With one descale for all of Q, the kernels multiply its fp8 values by part of the scale, and round them again.
    const bool rounds_query = is_fp8(query) && !find_kernel(kernels_, kernel)->has_scale_in_q();
    return Numerics{.weights = architecture_.fp8,
                    .scaled_query = rounds_query ? std::optional(query) : std::nullopt,
                    .flushes_subnormals = true,
                    .exp_error = kLinearExpError,
                    .weight_floor = query == DataType::Fp4E2M1 || query == DataType::Fp6E2M3 ? kLinearFp8Floor : 0};
  }

  Routing route(const Problem& problem) const override {
    const auto selected = select(problem);
    if (const Decline* decline = std::get_if<Decline>(&selected)) return *decline;
    const Kernel& kernel = *std::get<const V4Kernel*>(selected)->kernel;
    return Route{{kernel.routed()}, *numerics_of(kernel.name(), problem)};
  }

  Plan plan(const Problem& problem, const TensorData* data, const Sample& sample) const override {
    const V4Kernel& chosen = *std::get<const V4Kernel*>(select(problem));
    Plan plan;
    const auto add = [&](Port port) {
      return add_scaled_operand(plan, problem, port, chosen.of(port).scaling, data, sample);
    };
    const ScaledOperand q = add(Port::Q);
    const ScaledOperand k = add(Port::K);
    const ScaledOperand v = add(Port::V);
    const Operand o = operand(problem, Port::O);

    Launch launch = chosen.kernel->launch(
        dim3(tiles(problem.max_queries, chosen.query_tile), problem.q_heads, problem.batches), 512);
    for (const RowRange& range : sample) {
      for (int64_t tile = range.begin / chosen.query_tile; tile * chosen.query_tile < range.end; ++tile) {
        launch.workgroups.push_back(dim3(tile, range.head, range.batch));
      }
    }
    std::ranges::sort(launch.workgroups);
    launch.workgroups.erase(std::unique(launch.workgroups.begin(), launch.workgroups.end()), launch.workgroups.end());
    Slots slots(launch);
    slots.pointers({o.buffer, q.values.buffer, k.values.buffer, v.values.buffer, std::nullopt});
    slots.real(static_cast<float>(problem.scale));
    slots.integers(problem.max_queries, q.values.row, chosen.query_tile * q.values.row, q.values.head, q.values.batch,
                   1);
    slots.integers(k.values.row, k.values.head, k.values.batch, kTuning, 0, problem.max_keys, kV4HeadSize, kV4HeadSize,
                   problem.q_heads);
    slots.integers(v.values.row, v.values.head, v.values.batch, o.row, o.head, o.batch);
    slots.integers(0, 0, 0, 0, 0);  // kept for group mode and Stats
    slots.pointers({q.descales.buffer, k.descales.buffer, v.descales.buffer});
    for (const ScaledOperand* each : {&q, &k, &v}) slots.integers(each->descales.batch, each->descales.head);
    plan.launches.push_back(std::move(launch));
    return plan;
  }

 private:
  std::variant<Decline, const V4Kernel*> select(const Problem& problem) const {
    Candidates<V4Kernel> left(kernels_);
    for (const Port operand : kOperands) {
      if (left.keep([&](const V4Kernel& each) { return each.of(operand).type == problem.layout(operand).type; }))
        continue;
      return decline_type(problem, operand, "a type that an fmha_v4 kernel takes beside the others");
    }
    if (Refusal refusal = check_graph(problem)) return *refusal;
    for (const Port operand : kOperands) {
      if (left.keep([&](const V4Kernel& each) { return !check_operand(problem, operand, each.of(operand)); })) continue;
      return *check_operand(problem, operand, left.rows().front()->of(operand));
    }
    const V4Kernel* chosen = left.rows().front();
    if (Refusal refusal =
            chosen->has_scale_in_q() ? check_scale(problem, std::numbers::ln2, "ln 2, with the rest in Q") : Refusal())
      return *refusal;
    return chosen;
  }

  const Architecture& architecture_;
  std::vector<V4Kernel> kernels_;
  std::map<std::string, std::string> left_out_;
};

}  // namespace

std::unique_ptr<Family> open_forward_v4(const Tree& tree) {
  const std::vector<TableRow> rows =
      tree.table_with(kForwardV4Folder, "fmha_v4_fwd.csv", {"q_format", "q_scale_mode", "o_format", "o_scale_mode"});
  return rows.empty() ? nullptr : std::make_unique<ForwardV4>(tree, rows);
}

}  // namespace attest::aiter
