// Which paged decode kernel serves a problem: the rules of pa_fwd and pa_ps_fwd in asm_pa.cu.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "attest/kernels/engines/aiter/candidates.hpp"
#include "attest/kernels/engines/aiter/columns.hpp"
#include "attest/kernels/engines/aiter/family.hpp"
#include "attest/kernels/engines/aiter/paged.hpp"
#include "attest/kernels/engines/aiter/sequences.hpp"
#include "attest/kernels/engines/aiter/tokens.hpp"

namespace attest::aiter {
namespace {

constexpr int64_t kGroupStep = 8;  // a kernel also serves the smaller groups that round up to its own
constexpr int64_t kKeyTile = 256;
constexpr int64_t kMostQueries = 4;  // that the multi-token kernels have code for; the launcher sets no limit
constexpr int64_t kTokenCountBase = 10;

constexpr int kPerToken = 2;  // in the tables' quant_type; larger numbers are a descale for each page
constexpr std::array kQueryTiles{16, 32, 40, 48, 64};  // for which pa_ps_fwd asks: queries times Hq / Hk

struct PagedKernel {
  DataType type;
  DataType cache;
  int group;
  int tokens;  // Mtp: 0 for one query, 1 for several, or kTokenCountBase more than the only count that it serves
  Mask mask;
  Precision precision;
  int page_size;
  int query_tile;  // of a persistent kernel; else 0
  bool has_page_descales;
  std::shared_ptr<const Kernel> kernel;

  bool is_persistent() const { return query_tile > 0; }
};

Refusal check_cache(const Problem& problem) {
  if (Refusal refusal = check_paging(problem)) return refusal;
  if (!settings_of(problem).is_persistent()) {
    if (Refusal refusal = check_stride(problem, Port::PageTableK, 2, 1)) return refusal;
  }
  const Layout& k = problem.layout(Port::K);
  const int64_t page_bytes = cache_strides(problem).page * size_of(k.type);
  if (cache_pages(problem) > static_cast<int64_t>(SparseBuffer::kMaxSize) / page_bytes) {
    return Decline{"size_limit", fmt::format("k has {} pages of {} bytes", cache_pages(problem), page_bytes)};
  }
  if (!is_quantised(k.type)) return {};
  if (problem.has(Port::DescaleQ)) return Decline{"fp8", "descale_q is set, and the kernels quantise Q themselves"};
  return check_descales(problem, std::array{Port::K, Port::V}, DataType::Float, 1, kWholeAxis);
}

Refusal check_layouts(const Problem& problem) {
  if (Refusal refusal = check_sizes(problem)) return refusal;
  // With single queries the batch index gives the token.
  if (problem.max_queries == 1 && std::ranges::min(problem.queries) == 0) {
    return Decline{"seq_len_q", "a sequence has no query, and the kernels take one for each"};
  }
  if (Refusal refusal = check_tokens(problem, Port::Q, false)) return refusal;
  return check_tokens(problem, Port::O, true);
}

Refusal check_graph(const Problem& problem) {
  using enum Feature;
  if (Refusal refusal = check_type(problem, std::array{Port::V}, problem.layout(Port::K).type)) return refusal;
  if (Refusal refusal = check_type(problem, std::array{Port::O}, problem.layout(Port::Q).type)) return refusal;
  if (problem.qk_dim != kPagedHeadSize || problem.v_dim != kPagedHeadSize) return decline_head_size(problem);
  // Lengths come with every paged graph; check_tokens refuses those that leave pad rows.
  Features allowed = kCommonFeatures | Features{Paged, RaggedQ, Padded};
  if (is_quantised(problem.layout(Port::K).type)) allowed = allowed | Features{Descale, BlockDescale};
  allowed.set(PackedTable, settings_of(problem).is_persistent());
  if (Refusal refusal = check_features(problem, allowed)) return refusal;
  if (Refusal refusal = check_cache(problem)) return refusal;
  if (Refusal refusal = check_scale(problem, 1 / std::sqrt(static_cast<double>(kPagedHeadSize)), "1/sqrt(128)"))
    return refusal;
  return check_layouts(problem);
}

int64_t query_limit(const PagedKernel& entry) {
  if (entry.tokens > kTokenCountBase) return entry.tokens - kTokenCountBase;
  return entry.tokens != 0 || entry.is_persistent() ? kMostQueries : 1;
}

// The launcher's own choice for several queries is causal. A caller gets the unmasked kernels by naming them.
Mask launcher_mask(const Problem& problem) {
  const std::vector<Mask> masks = equivalent_masks(problem);
  if (problem.max_queries > 1) return without_top_left(masks);
  return std::ranges::count(masks, Mask::None) != 0 ? Mask::None : Mask::Window;
}

KernelProfile profile_of(const PagedKernel& entry) {
  KernelProfile profile{.name = entry.kernel->name(),
                        .options = {entry_option(entry.is_persistent() ? Entry::Persistent : Entry::Plain),
                                    precision_option(entry.precision)},
                        .required = {Feature::Paged},
                        .optional = {Feature::Gqa, Feature::RaggedQ, Feature::CuSeqLen},
                        .types = {entry.type},
                        .head_sizes = {{kPagedHeadSize, kPagedHeadSize}},
                        .page_sizes = {entry.page_size},
                        .query_tile = query_limit(entry) > 1 ? 2 : 1,
                        .key_tile = kKeyTile,
                        .query_limit = query_limit(entry)};
  profile.scale = 1 / std::sqrt(static_cast<float>(kPagedHeadSize));
  profile.group_sizes.resize(entry.group % kGroupStep == 0 ? kGroupStep : 1);
  std::iota(profile.group_sizes.begin(), profile.group_sizes.end(), entry.group + 1 - std::ssize(profile.group_sizes));
  if (entry.is_persistent()) profile.group_sizes = {1, 5, 8, 10, 12, 16};
  if (is_quantised(entry.cache)) {
    profile.required.set(Feature::Descale);
    const Encoding cache{entry.cache, DataType::Float, entry.has_page_descales ? entry.page_size : 1};
    profile.encodings = {{Port::Q, {entry.type, std::nullopt}}, {Port::K, cache}, {Port::V, cache}};
  }
  add_mask_features(entry.mask, profile);
  return profile;
}

// fp16 is made by v_cvt_pkrtz_f16_f32, int8 by v_cvt_i32_f32, and bf16 by adding half a unit and truncating.
Numerics paged_numerics(const PagedKernel& entry, const Problem& problem) {
  const bool truncates = entry.type == DataType::Half || entry.cache == DataType::Int8;
  Numerics numerics{.weights = entry.cache,
                    .rounding = truncates ? Rounding::TowardZero : Rounding::NearestAway,
                    .flushes_subnormals = true};
  if (!is_quantised(entry.cache)) return numerics;
  numerics.quantised_query = entry.cache;
  numerics.weight_scale = WeightScale::Tile;
  // Some of gfx950's kernels keep the range of gfx942's fp8.
  const double narrower = largest_of(DataType::Fp8E4M3Fnuz);
  if (entry.cache == DataType::Fp8E4M3 && entry.kernel->has_literal(static_cast<float>(narrower)))
    numerics.quantised_top = narrower;
  // Ultra precision truncates all weights to bf16 in place of that, and high precision those of a tile that is not
  // full.
  const bool has_last_tile = std::ranges::any_of(problem.keys, [](int64_t keys) { return keys % kKeyTile != 0; });
  const bool has_full_tile = std::ranges::max(problem.keys) >= kKeyTile;
  if (entry.precision == Precision::Normal || entry.is_persistent()) return numerics;
  if (entry.precision == Precision::High && !has_last_tile) return numerics;
  numerics.rounding = Rounding::TowardZero;
  if (entry.precision == Precision::High && has_full_tile) {
    numerics.partial_o = DataType::BFloat16;
  } else {
    numerics.weights = DataType::BFloat16;
  }
  return numerics;
}

class Paged final : public Family {
 public:
  Paged(const Tree& tree, const std::vector<TableRow>& rows) : workgroups_(tree.architecture().compute_units) {
    for (const TableRow& row : rows) {
      const std::optional<DataType> type = type_column(row, "qType");
      const std::optional<DataType> cache = cache_type_column(row, "kvType", tree.architecture().fp8);
      const bool is_persistent = optional_column(row, "ps") != 0;
      const int query_tile = optional_column(row, "qTile");
      const int quantisation = optional_column(row, "quant_type");
      if (!type || !cache) {
        left_out_.emplace(tree.name_of(kPagedFolder, row), "the launcher knows no such type");
      } else if (is_persistent ? std::ranges::count(kQueryTiles, query_tile) == 0
                               : query_tile != 0 || quantisation != 0) {
        left_out_.emplace(tree.name_of(kPagedFolder, row), "the launcher never asks for its qTile or quant_type");
      } else {
        kernels_.push_back({*type, *cache, is_persistent ? 0 : row.positive("Gqa"), row.number("Mtp"),
                            flag_column(row, "Msk") ? Mask::BottomRight : Mask::None,
                            row.has("Hp") ? enum_column(row, "Hp", Precision::Ultra) : Precision::Normal,
                            row.positive("blkSz"), query_tile, quantisation > kPerToken,
                            tree.kernel(kPagedFolder, row)});
      }
    }
  }

  std::vector<KernelProfile> profiles() const override {
    std::vector<KernelProfile> profiles;
    profiles.reserve(kernels_.size());
    for (const PagedKernel& each : kernels_) profiles.push_back(profile_of(each));
    return profiles;
  }

  std::map<std::string, std::string> left_out() const override { return left_out_; }

  Routing route(const Problem& problem) const override {
    const auto selected = select(problem);
    if (const Decline* decline = std::get_if<Decline>(&selected)) return *decline;
    const PagedKernel& chosen = *std::get<const PagedKernel*>(selected);
    return Route{{chosen.kernel->routed()}, *numerics_of(chosen.kernel->name(), problem)};
  }

  std::optional<Numerics> numerics_of(const std::string& kernel, const Problem& problem) const override {
    const PagedKernel* found = find_kernel(kernels_, kernel);
    return found != nullptr ? std::optional(paged_numerics(*found, problem)) : std::nullopt;
  }

  Plan plan(const Problem& problem, const TensorData* data, const Sample& sample) const override {
    const PagedKernel& chosen = *std::get<const PagedKernel*>(select(problem));
    if (!chosen.is_persistent()) return plan_paged(problem, *chosen.kernel, data, sample);
    return plan_persistent_paged(problem, *chosen.kernel, paged_work(problem, workgroups_), data, sample);
  }

  void finish(const Problem& problem, const Sample& sample, const Plan& plan, TensorData& data) const override {
    if (settings_of(problem).is_persistent()) merge_work(problem, plan, paged_work(problem, workgroups_), sample, data);
  }

 private:
  using Selection = std::variant<Decline, const PagedKernel*>;

  Selection select(const Problem& problem) const {
    const DataType type = problem.layout(Port::Q).type;
    const Settings settings = settings_of(problem);
    Candidates<PagedKernel> left(kernels_);
    if (!left.keep([&](const PagedKernel& each) { return each.type == type; })) return decline_16_bit(problem);
    if (!left.keep([&](const PagedKernel& each) { return each.cache == problem.layout(Port::K).type; })) {
      return decline_type(problem, Port::K, fmt::format("{}, int8 or the architecture's fp8", name_of(type)));
    }
    if (Refusal refusal = check_graph(problem)) return *refusal;
    if (!left.keep([&](const PagedKernel& each) { return each.is_persistent() == settings.is_persistent(); })) {
      return decline_option(entry_option(settings.entry));
    }
    const int64_t page_size = problem.layout(Port::K).page_size;
    if (!left.keep([&](const PagedKernel& each) { return each.page_size == page_size; })) {
      return Decline{"block_size", fmt::format("k has pages of {} rows: no such {} kernel", page_size, name_of(type))};
    }
    // The launcher takes any kernel for high precision.
    const auto is_precise = [&](const PagedKernel& each) {
      return each.precision == settings.precision || settings.precision == Precision::High;
    };
    if (!left.keep(is_precise)) return decline_option(precision_option(settings.precision));
    return settings.is_persistent() ? select_persistent(problem, left) : select_plain(problem, left);
  }

  static Decline decline_group(const Problem& problem) {
    return {"gqa", fmt::format("Hq / Hk is {}: no such kernel at Sq {}", problem.q_heads / problem.k_heads,
                               problem.max_queries)};
  }

  static Selection select_plain(const Problem& problem, Candidates<PagedKernel>& left) {
    const int64_t group = problem.q_heads / problem.k_heads;
    const auto fits = [&](const PagedKernel& each) {
      if (each.group != group && each.group != round_up(group, kGroupStep)) return false;
      if (problem.max_queries == 1) return each.tokens == 0;
      return each.tokens == 1 || each.tokens == kTokenCountBase + problem.max_queries;
    };
    if (!left.keep(fits)) return decline_group(problem);
    const Mask mask = launcher_mask(problem);
    if (!left.keep([&](const PagedKernel& each) { return each.mask == mask; })) return decline_mask(problem);
    // The launcher looks for the very count of queries first, and then for the very size of the group.
    return *std::ranges::min_element(left.rows(), {}, [](auto* each) {
      return std::tuple(-each->tokens, each->group, each->precision != Precision::High, each->precision);
    });
  }

  static Selection select_persistent(const Problem& problem, Candidates<PagedKernel>& left) {
    const auto* tile = std::ranges::lower_bound(kQueryTiles, problem.q_heads / problem.k_heads * problem.max_queries);
    if (tile == kQueryTiles.end() || !left.keep([&](const PagedKernel& each) { return each.query_tile == *tile; }))
      return decline_group(problem);
    const std::vector<Mask> masks = equivalent_masks(problem);
    if (!left.keep([&](const PagedKernel& each) { return std::ranges::count(masks, each.mask) > 0; }))
      return decline_mask(problem);
    if (!left.keep([&](const PagedKernel& each) { return each.has_page_descales == has_page_descales(problem); })) {
      return Decline{"fp8", "no kernel with pages of this size takes descales for so many rows"};
    }
    return left.rows().front();
  }

  int64_t workgroups_;
  std::vector<PagedKernel> kernels_;
  std::map<std::string, std::string> left_out_;
};

}  // namespace

std::unique_ptr<Family> open_paged(const Tree& tree) {
  const std::vector<TableRow> rows = tree.table(kPagedFolder, "pa_asm.csv");
  return rows.empty() ? nullptr : std::make_unique<Paged>(tree, rows);
}

}  // namespace attest::aiter
