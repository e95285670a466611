// Which fmha_v3_bwd kernels serve a problem: the rules of mha_bwd.cu and of the entry points above it.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include "attest/kernels/engines/aiter/backward.hpp"
#include "attest/kernels/engines/aiter/candidates.hpp"
#include "attest/kernels/engines/aiter/columns.hpp"
#include "attest/kernels/engines/aiter/family.hpp"
#include "attest/kernels/engines/aiter/sequences.hpp"

namespace attest::aiter {
namespace {

using Table = std::vector<BackwardKernel>;
using HeadSizes = std::pair<int64_t, int64_t>;

constexpr std::array kQuerySide{Port::Q, Port::O, Port::DO, Port::DQ, Port::Stats};
constexpr std::array kKeySide{Port::K, Port::V, Port::DK, Port::DV};
constexpr std::array kOperands{Port::K, Port::V, Port::O, Port::DO, Port::DQ, Port::DK, Port::DV};
constexpr int64_t kHeadStep = 8;
constexpr int64_t kPaddedHeadStep = 64;

Table read_kernels(const Tree& tree, const std::string& file) {
  Table table;
  for (const TableRow& row : tree.table(kBackwardFolder, file)) {
    table.push_back({type_column(row, "dtype"), row.positive("hdim_q"), row.positive("hdim_v"), mask_column(row),
                     flag_column(row, "atomic32"), flag_column(row, "pssk"), flag_column(row, "pddv"),
                     flag_column(row, "mode"), conversion_column(row), row.number("ts_qo"), row.positive("ts"),
                     tree.kernel(kBackwardFolder, row)});
  }
  return table;
}

template <class Predicate>
const BackwardKernel* first_of(const Table& table, const Predicate& matches) {
  const auto found = std::find_if(table.begin(), table.end(), matches);
  return found == table.end() ? nullptr : &*found;
}

bool converts(const BackwardKernel& entry, Conversion wanted) {
  return entry.conversion == Conversion::Any || entry.conversion == wanted;
}

HeadSizes padded_head_sizes(const Problem& problem) {
  if (problem.qk_dim != problem.v_dim || problem.qk_dim > 192) return {problem.qk_dim, problem.v_dim};
  const int64_t padded = (problem.qk_dim + kPaddedHeadStep - 1) / kPaddedHeadStep * kPaddedHeadStep;
  return {padded, padded};
}

// The main kernel needs Stats packed: [B, Hq, Sq], or [Hq, tokens] in group mode.
Refusal check_stats(const Problem& problem) {
  if (Refusal refusal = check_stride(problem, Port::Stats, 2, 1)) return refusal;
  if (Refusal refusal = check_stride(problem, Port::Stats, 1, query_rows(problem))) return refusal;
  return is_grouped(problem) ? Refusal{} : check_stride(problem, Port::Stats, 0, problem.q_heads * problem.max_queries);
}

Refusal check_layouts(const Problem& problem) {
  if (Refusal refusal = check_sides(problem, kQuerySide, kKeySide)) return refusal;
  if (Refusal refusal = check_stats(problem)) return refusal;
  if (workspace_bytes(problem) <= static_cast<double>(SparseBuffer::kMaxSize)) return {};
  return Decline{"size_limit", fmt::format("the workspace is {:.0f} bytes, over 1 TiB", workspace_bytes(problem))};
}

Refusal check_strides_like(const Problem& problem, Port port, Port model) {
  for (int axis = 0; axis < 3; ++axis) {
    if (Refusal refusal = check_stride(problem, port, axis, problem.layout(model).strides[axis])) return refusal;
  }
  return {};
}

// The kernels that add to dQ itself address it as they address Q. AITER's gate for them (np and pddv in mha.py) also
// wants dO laid out like Q, and V, dK and dV like K.
Refusal check_shared_strides(const Problem& problem) {
  for (const auto& [port, model] : {std::pair{Port::DQ, Port::Q}, {Port::DO, Port::Q}, {Port::V, Port::K}}) {
    if (Refusal refusal = check_strides_like(problem, port, model)) return refusal;
  }
  if (problem.q_heads == problem.k_heads) {
    if (Refusal refusal = check_strides_like(problem, Port::DK, Port::K)) return refusal;
    return check_strides_like(problem, Port::DV, Port::K);
  }
  // The entry point then hands over packed BSHD buffers of its own for dK and dV. They step by K's head stride,
  // even if K has one head.
  if (const int64_t stride = problem.tensor(Port::K).strides[1]; stride != problem.qk_dim) {
    return Decline{"layout", fmt::format("k strides[1] is {}, not {}", stride, problem.qk_dim)};
  }
  return check_stride(problem, Port::K, 0, problem.max_keys * problem.k_heads * problem.qk_dim);
}

class Backward final : public Family {
 public:
  Backward(const Tree& tree, Table main)
      : dialect_(tree.dialect()),
        pre_(read_kernels(tree, "fmha_bwd_odo.csv")),
        main_(std::move(main)),
        convert_(read_kernels(tree, "fmha_bwd_dq_convert.csv")),
        shuffle_(dialect_.has_own_backward ? read_kernels(tree, "fmha_bwd_dq_shuffle.csv") : Table{}) {}

  // A kernel before or after the main pass is reached as the first main kernel that needs it is.
  std::vector<KernelProfile> profiles() const override {
    std::vector<KernelProfile> profiles;
    std::set<const BackwardKernel*> listed;
    for (const BackwardKernel* main : most_general_first()) {
      const auto passes = passes_around(*main, main->conversion);
      if (!passes || !main->type) continue;
      for (const BackwardKernel* pass : {passes->main, passes->pre, passes->post}) {
        if (pass == nullptr || !listed.insert(pass).second) continue;
        profiles.push_back(profile_of(*main));
        profiles.back().name = pass->kernel->name();
      }
    }
    return profiles;
  }

  std::map<std::string, std::string> left_out() const override {
    std::map<std::string, std::string> reasons;
    for (const BackwardKernel& each : main_) {
      reasons.emplace(each.kernel->name(), "the tables lack the pass before or after it");
    }
    for (const Table* table : {&pre_, &convert_, &shuffle_}) {
      for (const BackwardKernel& each : *table) reasons.emplace(each.kernel->name(), "no main kernel needs this pass");
    }
    return reasons;
  }

  Routing route(const Problem& problem) const override {
    const auto selected = select(problem);
    if (const Decline* decline = std::get_if<Decline>(&selected)) return *decline;
    const auto& passes = std::get<BackwardPasses>(selected);
    Route route{{passes.main->kernel->routed(), passes.pre->kernel->routed()}, numerics_of(problem, *passes.main)};
    if (passes.post != nullptr) route.kernels.push_back(passes.post->kernel->routed());
    return route;
  }

  std::optional<Numerics> numerics_of(const std::string& kernel, const Problem& problem) const override {
    const BackwardKernel* main = find_kernel(main_, kernel);
    return main != nullptr && main->type ? std::optional(numerics_of(problem, *main)) : std::nullopt;
  }

  Plan plan(const Problem& problem, const TensorData* /*data*/, const Sample& sample) const override {
    return plan_backward(problem, std::get<BackwardPasses>(select(problem)), sample);
  }

  void prepare(const Problem& problem, const Sample& sample, TensorData& data) const override {
    if (std::get<BackwardPasses>(select(problem)).post == nullptr) fill_rows(problem, Port::DQ, sample, 0, data);
    if (has_rows(problem.queries)) return;
    for (const Port port : {Port::DK, Port::DV}) fill_rows(problem, port, sample, 0, data);
  }

  void finish(const Problem& problem, const Sample& sample, const Plan& plan, TensorData& data) const override {
    if (has_rows(problem.queries)) sum_head_groups(problem, sample, plan, data);
  }

 private:
  bool is_own(const BackwardKernel& main) const { return dialect_.has_own_backward && main.v_dim == 128; }

  Numerics numerics_of(const Problem& problem, const BackwardKernel& main) const {
    Numerics numerics{.weights = *main.type, .rounding = rounding_of(main.conversion), .flushes_subnormals = true};
    // v_cvt_pkrtz_f16_f32
    if (main.type == DataType::Half && !is_own(main)) numerics.rounding = Rounding::TowardZero;
    if (!main.fp32_atomics) numerics.partial_dq = main.type;
    if (problem.q_heads != problem.k_heads) numerics.partial_dkv = main.type;
    return numerics;
  }

  std::vector<const BackwardKernel*> most_general_first() const {
    std::vector<const BackwardKernel*> order;
    order.reserve(main_.size());
    for (const BackwardKernel& each : main_) order.push_back(&each);
    const auto rank = [](const BackwardKernel* each) {
      return std::tuple(!each->any_length, !each->any_head_size, each->mask, each);
    };
    std::sort(order.begin(), order.end(), [&](auto* a, auto* b) { return rank(a) < rank(b); });
    return order;
  }

  // What a kernel's lengths must be a multiple of, unless it takes any.
  int length_step(const BackwardKernel& main) const {
    const bool from_gfx942 = !dialect_.has_own_backward || main.kernel->symbol().find("recompile") != std::string::npos;
    return !main.fp32_atomics && from_gfx942 ? 64 : main.tile;
  }

  KernelProfile profile_of(const BackwardKernel& main) const {
    KernelProfile profile{.options = {atomics_option(main.fp32_atomics)},
                          .required = {Feature::Backward},
                          .optional = {Feature::Gqa},
                          .types = {*main.type},
                          .head_sizes = {{main.qk_dim, main.v_dim}},
                          .query_tile = main.any_length ? std::max(main.query_tile, 1) : length_step(main),
                          .key_tile = main.any_length ? main.tile : length_step(main)};
    if (main.conversion != Conversion::Any) profile.options.insert(rounding_option(main.conversion));
    if (main.any_head_size && main.qk_dim == main.v_dim) {
      // The whole size, which most models use, is listed as often as the smaller ones together.
      profile.head_sizes.assign(kPaddedHeadStep / kHeadStep - 1, {main.qk_dim, main.v_dim});
      for (int64_t less = kHeadStep; less < kPaddedHeadStep; less += kHeadStep) {
        profile.head_sizes.emplace_back(main.qk_dim - less, main.v_dim - less);
      }
    }
    add_mask_features(main.mask, profile);
    add_group_features(main.grouped, profile);
    return profile;
  }

  std::optional<BackwardPasses> passes_around(const BackwardKernel& main, Conversion conversion) const {
    BackwardPasses passes{.main = &main};
    passes.pre = first_of(pre_, [&](const BackwardKernel& each) {
      return each.type == main.type && each.v_dim == main.v_dim && each.grouped == main.grouped;
    });
    if (passes.pre == nullptr) return std::nullopt;
    if (!main.fp32_atomics && (!dialect_.has_own_backward || main.qk_dim == 64)) return passes;
    passes.post = first_of(main.fp32_atomics ? convert_ : shuffle_, [&](const BackwardKernel& each) {
      return each.qk_dim == main.qk_dim && each.grouped == main.grouped && converts(each, conversion) &&
             (each.type == main.type || !main.fp32_atomics);
    });
    return passes.post != nullptr ? std::optional(passes) : std::nullopt;
  }

  // On gfx950 one workgroup holds up to 256 keys, and so adds to each element of dQ once.
  bool is_one_block(const Problem& problem) const {
    return dialect_.has_own_backward && !is_grouped(problem) && problem.max_keys <= 256 &&
           padded_head_sizes(problem).first == 128;
  }

  Refusal check_graph(const Problem& problem) const {
    const DataType type = problem.layout(Port::Q).type;
    if (type != DataType::BFloat16 && type != DataType::Half) return decline_16_bit(problem);
    if (Refusal refusal = check_type(problem, kOperands, type)) return refusal;
    if (problem.qk_dim % kHeadStep != 0 || problem.v_dim % kHeadStep != 0) return decline_head_size(problem);
    Features allowed = kCommonFeatures | Features{Feature::Backward, Feature::RaggedQ, Feature::RaggedKv};
    allowed.set(Feature::Deterministic, is_one_block(problem));
    if (Refusal refusal = check_features(problem, allowed)) return refusal;
    return check_layouts(problem);
  }

  std::variant<Decline, const BackwardKernel*> select_main(const Problem& problem, const Settings& settings) const {
    const DataType type = problem.layout(Port::Q).type;
    const HeadSizes padded = padded_head_sizes(problem);
    const bool grouped = is_grouped(problem);
    const bool fp32_atomics =
        settings.fp32_atomics.value_or(!is_one_block(problem)) && !problem.attributes().deterministic;
    Candidates<BackwardKernel> left(main_);
    const auto sized = [&](const BackwardKernel& each) {
      return each.type == type && HeadSizes(each.qk_dim, each.v_dim) == padded &&
             (each.any_head_size || padded.first == problem.qk_dim);
    };
    if (!left.keep(sized)) return decline_head_size(problem);
    if (!left.keep([&](const auto& each) { return each.grouped == grouped; })) return decline_mode(problem);
    if (!left.keep([&](const auto& each) { return each.fp32_atomics == fp32_atomics; })) {
      return decline_option(atomics_option(fp32_atomics));
    }
    const int64_t queries = query_rows(problem);
    const int64_t keys = launcher_length(problem.layout(Port::K));
    // The launcher asks for one mask, whatever the table holds, and restates it in this case alone.
    Mask mask = equivalent_masks(problem).front();
    if (dialect_.squares_go_top_left && !fp32_atomics && mask == Mask::BottomRight && queries == keys)
      mask = Mask::TopLeft;
    const auto is_window = [](const BackwardKernel* each) { return each->mask == Mask::Window; };
    if (is_passed_as_window(problem) && std::ranges::any_of(left.rows(), is_window)) mask = Mask::Window;
    if (!left.keep([&](const auto& each) { return each.mask == mask; })) return decline_mask(problem);
    if (!left.keep([&](const auto& each) { return converts(each, settings.conversion); })) {
      return decline_option(rounding_option(settings.conversion));
    }

    // Like the launcher, take a kernel for any length or any head size if the table has no special one.
    const int step = length_step(*left.rows().front());
    if (!left.keep([&](const auto& each) { return each.any_length || (queries == keys && keys % step == 0); })) {
      return Decline{"shape", fmt::format("Sq is {} and Skv is {}: this kernel needs one multiple of {} for both",
                                          queries, keys, step)};
    }
    return *std::min_element(left.rows().begin(), left.rows().end(), [](auto* a, auto* b) {
      return std::pair(a->any_length, a->any_head_size) < std::pair(b->any_length, b->any_head_size);
    });
  }

  std::variant<Decline, BackwardPasses> select(const Problem& problem) const {
    const Settings settings = settings_of(problem);
    if (Refusal refusal = check_graph(problem)) return *refusal;
    const auto selected = select_main(problem, settings);
    if (const Decline* decline = std::get_if<Decline>(&selected)) return *decline;
    const BackwardKernel& main = *std::get<const BackwardKernel*>(selected);
    const std::optional<BackwardPasses> passes = passes_around(main, settings.conversion);
    if (!passes) return Decline{"arch", fmt::format("{} lacks the pass before or after it", main.kernel->name())};
    if (Refusal refusal = passes->post == nullptr ? check_shared_strides(problem) : Refusal{}) return *refusal;
    return *passes;
  }

  Dialect dialect_;
  Table pre_;
  Table main_;
  Table convert_;
  Table shuffle_;
};

}  // namespace

std::unique_ptr<Family> open_backward(const Tree& tree) {
  Table main = read_kernels(tree, "fmha_bwd_dqdkdv.csv");
  return main.empty() ? nullptr : std::make_unique<Backward>(tree, std::move(main));
}

}  // namespace attest::aiter
