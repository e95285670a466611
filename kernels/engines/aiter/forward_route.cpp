// Which fmha_v3_fwd kernel serves a problem: the rules of mha_fwd.cu and of the entry points above it.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "attest/kernels/engines/aiter/candidates.hpp"
#include "attest/kernels/engines/aiter/columns.hpp"
#include "attest/kernels/engines/aiter/family.hpp"
#include "attest/kernels/engines/aiter/forward.hpp"
#include "attest/kernels/engines/aiter/sequences.hpp"

namespace attest::aiter {
namespace {

constexpr std::array kQuerySide{Port::Q, Port::O, Port::Stats};
constexpr std::array kKeySide{Port::K, Port::V};
constexpr std::array kDescales{Port::DescaleQ, Port::DescaleK, Port::DescaleV};

// The fp8 kernels for D = 256 make 2^x by converting 2^23 x + 0x3F789400 to an integer, and reading that as a float.
// The result is between 0.9606 and 1.0197 times the true one.
constexpr double kLinearExpError = 0.0403;

// The launcher refuses other head sizes before it looks at its table.
bool launcher_takes(int64_t qk_dim, int64_t v_dim) {
  return (v_dim == 128 && (qk_dim == 128 || qk_dim == 192)) || (qk_dim == 256 && v_dim == 256);
}

Refusal check_types(const Problem& problem) {
  if (Refusal refusal = check_type(problem, kKeySide, problem.layout(Port::Q).type)) return refusal;
  if (Refusal refusal = check_type(problem, std::array{Port::O}, DataType::BFloat16)) return refusal;
  return check_type(problem, kDescales, DataType::Float);
}

Refusal check_fp8(const Problem& problem) {
  for (const Port port : kDescales) {
    if (!problem.has(port)) return Decline{"fp8", fmt::format("{} is unset, and fp8 needs it", name_of(port))};
    const Index4& shape = problem.layout(port).shape;
    const bool known = shape == Index4{1, 1, 1, 1} || shape == Index4{problem.batches, problem.k_heads, 1, 1};
    if (known && shape == problem.layout(Port::DescaleQ).shape) continue;
    return Decline{"fp8", fmt::format("{} dims are [{},{},1,1]: the descales must be all scalar or all per head",
                                      name_of(port), shape[0], shape[1])};
  }
  const int64_t group = problem.q_heads / problem.k_heads;
  if (std::has_single_bit(static_cast<uint64_t>(group))) return {};
  return Decline{"gqa", fmt::format("Hq / Hk is {}, and fp8 needs a power of two", group)};
}

// The kernels take only the head stride of Stats.
Refusal check_stats(const Problem& problem) {
  if (!problem.has(Port::Stats)) return {};
  if (Refusal refusal = check_stride(problem, Port::Stats, 2, 1)) return refusal;
  if (is_grouped(problem) || problem.q_heads == 1) return {};
  return check_stride(problem, Port::Stats, 0, problem.q_heads * problem.layout(Port::Stats).strides[1]);
}

// The Python entry points keep a head of K or V that reaches 4 GiB away from the 192/128 kernels.
Refusal check_key_extent(const Problem& problem) {
  if (problem.qk_dim != 192) return {};
  for (const Port port : kKeySide) {
    const int64_t bytes = problem.max_keys * problem.tensor(port).strides[2] * size_of(problem.layout(port).type);
    if (bytes < int64_t{1} << 32) continue;
    return Decline{"size_limit", fmt::format("a head of {} spans {} bytes, 4 GiB or more", name_of(port), bytes)};
  }
  return {};
}

Refusal check_layouts(const Problem& problem) {
  if (Refusal refusal = check_sides(problem, kQuerySide, kKeySide)) return refusal;
  if (Refusal refusal = check_stats(problem)) return refusal;
  return check_key_extent(problem);
}

Refusal check_graph(const Problem& problem) {
  const bool fp8 = is_fp8(problem.layout(Port::Q).type);
  Features allowed = kCommonFeatures | Features{Feature::RaggedQ, Feature::RaggedKv, Feature::Stats};
  allowed.set(Feature::Descale, fp8);
  if (Refusal refusal = check_types(problem)) return refusal;
  if (Refusal refusal = check_features(problem, allowed)) return refusal;
  if (Refusal refusal = fp8 ? check_fp8(problem) : Refusal{}) return refusal;
  return check_layouts(problem);
}

Mask launcher_mask(const Problem& problem) {
  std::vector<Mask> masks = equivalent_masks(problem);
  const auto has = [&](Mask mask) { return std::find(masks.begin(), masks.end(), mask) != masks.end(); };
  // The entry points drop the causal mask of a single query.
  if (problem.max_queries == 1 && has(Mask::None)) return Mask::None;
  // The launcher takes top-left for bottom-right where its two lengths are equal. In group mode they are totals.
  if (has(Mask::TopLeft) && launcher_length(problem.layout(Port::Q)) == launcher_length(problem.layout(Port::K))) {
    masks.push_back(Mask::BottomRight);
  }
  return without_top_left(masks);
}

// The entry point turns the one query of each head of a group into the rows of one head. Nothing if Stats does not
// lie as that needs: a caller of the launcher itself may keep the heads.
std::optional<Problem> with_group_as_rows(const Problem& problem) {
  const int64_t group = problem.q_heads / problem.k_heads;
  if (problem.max_queries != 1 || group == 1 || is_grouped(problem)) return std::nullopt;
  Problem regrouped = problem;
  regrouped.q_heads = problem.k_heads;
  regrouped.max_queries = group;
  regrouped.queries.assign(problem.batches, group);
  for (const Port port : kQuerySide) {
    if (!problem.has(port)) continue;
    Layout& layout = *regrouped.layouts[static_cast<size_t>(port)];
    std::vector<int64_t>& written = regrouped.spec.graph.find(port)->strides;
    layout.shape = {problem.batches, problem.k_heads, group, layout.shape[3]};
    layout.strides[2] = written[2] = written[1];
    layout.strides[1] = written[1] *= group;
  }
  return check_stats(regrouped) ? std::nullopt : std::optional(std::move(regrouped));
}

class Forward final : public Family {
 public:
  Forward(const Tree& tree, const std::vector<TableRow>& rows)
      : dialect_(tree.dialect()), fp8_(architecture(dialect_.arch).fp8) {
    for (const TableRow& row : rows) {
      add(tree, row, false);
      if (dialect_.has_forward_variants) add(tree, row, true);
    }
  }

  std::vector<KernelProfile> profiles() const override {
    std::vector<KernelProfile> profiles;
    profiles.reserve(kernels_.size());
    for (const ForwardKernel& each : kernels_) profiles.push_back(profile_of(each));
    return profiles;
  }

  std::map<std::string, std::string> left_out() const override { return left_out_; }

  Routing route(const Problem& problem) const override {
    const auto selected = select(problem);
    if (const Decline* decline = std::get_if<Decline>(&selected)) return *decline;
    const ForwardKernel& chosen = *std::get<const ForwardKernel*>(selected);
    return Route{{chosen.kernel->routed()}, *numerics_of(chosen.kernel->name(), problem)};
  }

  std::optional<Numerics> numerics_of(const std::string& kernel, const Problem& /*problem*/) const override {
    const ForwardKernel* found = find_kernel(kernels_, kernel);
    if (found == nullptr) return std::nullopt;
    return Numerics{.weights = found->type,
                    .rounding = rounding_of(found->conversion),
                    .flushes_subnormals = true,
                    .exp_error = found->qk_dim == 256 && found->type == fp8_ ? kLinearExpError : 0,
                    .weight_scale = found->type == fp8_ ? WeightScale::Score : WeightScale::Unknown};
  }

  Plan plan(const Problem& problem, const TensorData* /*data*/, const Sample& sample) const override {
    const ForwardKernel& chosen = *std::get<const ForwardKernel*>(select(problem));
    const std::optional<Problem> regrouped = chosen.mask == Mask::None ? with_group_as_rows(problem) : std::nullopt;
    if (!regrouped) return plan_forward(problem, chosen, dialect_, sample);
    const int64_t group = regrouped->max_queries;
    Sample rows = sample;
    for (RowRange& each : rows) each = {each.batch, each.head / group, each.head % group, each.head % group + 1};
    return plan_forward(*regrouped, chosen, dialect_, rows);
  }

  // The entry point writes Stats as +inf, which is AITER's spelling of the contract's -inf.
  void prepare(const Problem& problem, const Sample& sample, TensorData& data) const override {
    if (has_rows(problem.keys)) return;
    fill_rows(problem, Port::O, sample, 0, data);
    if (problem.has(Port::Stats)) fill_rows(problem, Port::Stats, sample, -HUGE_VAL, data);
  }

 private:
  void add(const Tree& tree, const TableRow& row, bool mi308) {
    std::string name = tree.name_of(kForwardFolder, row);
    if (dialect_.has_forward_variants) name = in_chip_folder(name, mi308).generic_string();
    const std::string& type = row.text("dtype");
    ForwardKernel entry{type == "bf16" ? DataType::BFloat16 : fp8_,
                        row.positive("hdim_q"),
                        row.positive("hdim_v"),
                        mask_column(row),
                        flag_column(row, "mode"),
                        conversion_column(row),
                        mi308,
                        row.positive("ts_qo"),
                        row.positive("ts_kv")};
    if ((type != "bf16" && type != "fp8bf16") || !launcher_takes(entry.qk_dim, entry.v_dim) ||
        (entry.mask != Mask::None && entry.mask != Mask::BottomRight) ||
        (dialect_.has_forward_variants && entry.conversion == Conversion::Any)) {
      left_out_.emplace(name, "the launcher never asks for its type, head size or mask");
      return;
    }
    entry.kernel = tree.kernel(name, row.text("knl_name"));
    kernels_.push_back(std::move(entry));
  }

  KernelProfile profile_of(const ForwardKernel& entry) const {
    KernelProfile profile{.name = entry.kernel->name(),
                          .optional = {Feature::Gqa, Feature::Stats},
                          .types = {entry.type},
                          .output_types = {DataType::BFloat16},
                          .head_sizes = {{entry.qk_dim, entry.v_dim}},
                          .query_tile = entry.query_tile,
                          .key_tile = entry.key_tile};
    if (dialect_.has_forward_variants) profile.options = {rounding_option(entry.conversion), chip_option(entry.mi308)};
    add_mask_features(entry.mask, profile);
    add_group_features(entry.grouped, profile);
    if (entry.type == fp8_) {
      profile.required.set(Feature::Descale);
      profile.group_sizes = {1, 2, 4, 8, 16, 32};
    }
    return profile;
  }

  std::variant<Decline, const ForwardKernel*> select(const Problem& problem) const {
    const Settings settings = settings_of(problem);
    const DataType type = problem.layout(Port::Q).type;
    if (type != DataType::BFloat16 && type != fp8_) {
      return decline_type(problem, Port::Q, fmt::format("{} or {}", name_of(DataType::BFloat16), name_of(fp8_)));
    }
    Candidates<ForwardKernel> left(kernels_);
    const auto sized = [&](const ForwardKernel& each) {
      return each.type == type && each.qk_dim == problem.qk_dim && each.v_dim == problem.v_dim;
    };
    if (!left.keep(sized)) return decline_head_size(problem);
    if (Refusal refusal = check_graph(problem)) return *refusal;
    const bool grouped = is_grouped(problem);
    if (!left.keep([&](const ForwardKernel& each) { return each.grouped == grouped; })) return decline_mode(problem);
    const Mask mask = launcher_mask(problem);
    if (!left.keep([&](const ForwardKernel& each) { return each.mask == mask; })) return decline_mask(problem);
    const auto variant = [&](const ForwardKernel& each) {
      return each.conversion == settings.conversion && each.mi308 == settings.mi308;
    };
    if (dialect_.has_forward_variants && !left.keep(variant))
      return decline_option(rounding_option(settings.conversion));
    return left.rows().front();
  }

  Dialect dialect_;
  DataType fp8_;
  std::vector<ForwardKernel> kernels_;
  std::map<std::string, std::string> left_out_;
};

}  // namespace

std::unique_ptr<Family> open_forward(const Tree& tree) {
  const std::vector<TableRow> rows = tree.table(kForwardFolder, "fmha_fwd.csv");
  return rows.empty() ? nullptr : std::make_unique<Forward>(tree, rows);
}

}  // namespace attest::aiter
