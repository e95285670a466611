// Which paged decode kernel serves a problem: the rules of pa_fwd in asm_pa.cu.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "attest/kernels/engines/aiter/candidates.hpp"
#include "attest/kernels/engines/aiter/columns.hpp"
#include "attest/kernels/engines/aiter/family.hpp"
#include "attest/kernels/engines/aiter/paged.hpp"
#include "attest/kernels/engines/aiter/sequences.hpp"

namespace attest::aiter {
namespace {

constexpr std::array kQuerySide{Port::Q, Port::O};
constexpr int64_t kGroupStep = 8;  // a kernel also serves the smaller groups that round up to its own
constexpr int64_t kKeyTile = 256;
constexpr int64_t kMostQueries = 4;  // that the multi-token kernels have code for; the launcher sets no limit
constexpr int64_t kTokenCountBase = 10;

struct PagedKernel {
  DataType type;
  int group;
  int tokens;  // Mtp: 0 for one query, 1 for several, or kTokenCountBase more than the only count that it serves
  Mask mask;
  int page_size;
  std::shared_ptr<const Kernel> kernel;
};

Refusal check_scale(const Problem& problem) {
  const double fixed = 1 / std::sqrt(static_cast<double>(kPagedHeadSize));
  // Either neighbouring float may stand for it.
  if (std::abs(problem.scale - fixed) <= fixed * 0x1p-23) return {};
  return Decline{"scale", fmt::format("the scale is {}, and the launcher fixes it at 1/sqrt(128)", problem.scale)};
}

Refusal check_paging(const Problem& problem) {
  for (const Port port : {Port::PageTableK, Port::PageTableV}) {
    if (!problem.has(port)) return Decline{"one_sided_paging", fmt::format("{} is unset", name_of(port))};
  }
  const Layout& k = problem.layout(Port::K);
  const Layout& v = problem.layout(Port::V);
  if (k.page_size != v.page_size) {
    return Decline{"block_size", fmt::format("k has pages of {} rows and v of {}", k.page_size, v.page_size)};
  }
  if (k.pages != v.pages) return Decline{"page_table", "page_table_k and page_table_v list different pages"};
  if (Refusal refusal = check_stride(problem, Port::PageTableK, 2, 1)) return refusal;
  if (Refusal refusal = check_columns(problem, std::array{Port::PageTableK})) return refusal;
  const int64_t page_bytes = cache_strides(problem).page * size_of(k.type);
  if (cache_pages(problem) <= static_cast<int64_t>(SparseBuffer::kMaxSize) / page_bytes) return {};
  return Decline{"size_limit", fmt::format("k has {} pages of {} bytes", cache_pages(problem), page_bytes)};
}

// Each sequence's queries must be the tokens that qo_indptr, or with single queries the batch index, gives it.
Refusal check_tokens(const Problem& problem, Port port) {
  const Layout& layout = problem.layout(port);
  const std::vector<int64_t> first = cumulative(problem.queries);
  for (int64_t batch = 0; batch < problem.batches; ++batch) {
    const int64_t queries = problem.queries[batch];
    if (queries != problem.max_queries && (layout.storage == Storage::Dense || problem.max_queries == 1)) {
      return Decline{"seq_len_q", fmt::format("batch {} has {} of {} queries, and the kernels know no pad rows", batch,
                                              queries, problem.max_queries)};
    }
    const int64_t expected = first[batch] * token_stride(problem, port);
    if (queries == 0 || layout.row_offset(batch, 0, 0) == expected) continue;
    return Decline{layout.storage == Storage::Dense ? "layout" : "ragged",
                   fmt::format("{} batch {} starts at element {}, not {}: tokens must follow one another",
                               name_of(port), batch, layout.row_offset(batch, 0, 0), expected)};
  }
  if (first.back() <= kMaxInt) return {};
  return Decline{"size_limit", fmt::format("q has {} rows, which do not fit an int", first.back())};
}

Refusal check_layouts(const Problem& problem) {
  if (Refusal refusal = check_sizes(problem)) return refusal;
  if (Refusal refusal = check_columns(problem, kQuerySide)) return refusal;
  for (const Port port : kQuerySide) {
    if (Refusal refusal = check_stride(problem, port, 1, kPagedHeadSize)) return refusal;
    if (Refusal refusal = check_tokens(problem, port)) return refusal;
  }
  const int64_t packed = problem.q_heads * kPagedHeadSize;
  if (cumulative(problem.queries).back() <= 1 || token_stride(problem, Port::O) == packed) return {};
  return Decline{"layout",
                 fmt::format("o has {} elements between tokens, not {}", token_stride(problem, Port::O), packed)};
}

Refusal check_graph(const Problem& problem) {
  if (Refusal refusal = check_type(problem, std::array{Port::K, Port::V, Port::O}, problem.layout(Port::Q).type)) {
    return refusal;
  }
  if (problem.qk_dim != kPagedHeadSize || problem.v_dim != kPagedHeadSize) return decline_head_size(problem);
  // Lengths come with every paged graph; check_tokens refuses those that leave pad rows.
  const Features allowed = kCommonFeatures | Features{Feature::Paged, Feature::RaggedQ, Feature::Padded};
  if (Refusal refusal = check_features(problem, allowed)) return refusal;
  if (Refusal refusal = check_paging(problem)) return refusal;
  if (Refusal refusal = check_scale(problem)) return refusal;
  return check_layouts(problem);
}

int64_t query_limit(const PagedKernel& entry) {
  if (entry.tokens > kTokenCountBase) return entry.tokens - kTokenCountBase;
  return entry.tokens != 0 ? kMostQueries : 1;
}

// The launcher's own choice for several queries is causal. A caller gets the unmasked kernels by naming them.
Mask launcher_mask(const Problem& problem) {
  const std::vector<Mask> masks = equivalent_masks(problem);
  if (problem.max_queries > 1) return without_top_left(masks);
  return std::ranges::count(masks, Mask::None) != 0 ? Mask::None : Mask::Window;
}

KernelProfile profile_of(const PagedKernel& entry) {
  KernelProfile profile{.name = entry.kernel->name(),
                        .required = {Feature::Paged},
                        .optional = {Feature::Gqa, Feature::RaggedQ},
                        .types = {entry.type},
                        .head_sizes = {{kPagedHeadSize, kPagedHeadSize}},
                        .page_sizes = {entry.page_size},
                        .query_tile = entry.tokens != 0 ? 2 : 1,
                        .key_tile = kKeyTile,
                        .query_limit = query_limit(entry)};
  profile.group_sizes.resize(entry.group % kGroupStep == 0 ? kGroupStep : 1);
  std::iota(profile.group_sizes.begin(), profile.group_sizes.end(), entry.group + 1 - std::ssize(profile.group_sizes));
  add_mask_features(entry.mask, profile);
  return profile;
}

bool is_set(const TableRow& row, const std::string& column) { return row.has(column) && row.number(column) != 0; }

class Paged final : public Family {
 public:
  Paged(const Tree& tree, const std::vector<TableRow>& rows) {
    for (const TableRow& row : rows) {
      const std::optional<DataType> type = type_column(row, "qType");
      if (!type || type != type_column(row, "kvType")) {
        left_out_.emplace(tree.name_of(kPagedFolder, row),
                          fmt::format("its cache is {} with a scale per token or block, which no graph can state",
                                      row.text("kvType")));
      } else if (is_set(row, "ps")) {
        left_out_.emplace(tree.name_of(kPagedFolder, row), "it takes a list of work items, which attest does not plan");
      } else if (is_set(row, "qTile") || is_set(row, "quant_type")) {
        left_out_.emplace(tree.name_of(kPagedFolder, row), "the launcher never asks for its qTile or quant_type");
      } else {
        kernels_.push_back({*type, row.positive("Gqa"), row.number("Mtp"),
                            flag_column(row, "Msk") ? Mask::BottomRight : Mask::None, row.positive("blkSz"),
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

  std::optional<Numerics> numerics_of(const std::string& kernel, const Problem& /*problem*/) const override {
    const PagedKernel* found = find_kernel(kernels_, kernel);
    if (found == nullptr) return std::nullopt;
    // fp16 is made by v_cvt_pkrtz_f16_f32, and bf16 by adding half a unit and truncating.
    const Rounding rounding = found->type == DataType::Half ? Rounding::TowardZero : Rounding::NearestAway;
    return Numerics{.weights = found->type, .rounding = rounding, .flushes_subnormals = true};
  }

  Plan plan(const Problem& problem, const TensorData* data, const Sample& sample) const override {
    return plan_paged(problem, *std::get<const PagedKernel*>(select(problem))->kernel, data, sample);
  }

 private:
  std::variant<Decline, const PagedKernel*> select(const Problem& problem) const {
    const DataType type = problem.layout(Port::Q).type;
    Candidates<PagedKernel> left(kernels_);
    if (!left.keep([&](const PagedKernel& each) { return each.type == type; })) return decline_16_bit(problem);
    if (Refusal refusal = check_graph(problem)) return *refusal;
    const int64_t page_size = problem.layout(Port::K).page_size;
    if (!left.keep([&](const PagedKernel& each) { return each.page_size == page_size; })) {
      return Decline{"block_size", fmt::format("k has pages of {} rows: no such {} kernel", page_size, name_of(type))};
    }
    const int64_t group = problem.q_heads / problem.k_heads;
    const int64_t rounded = (group + kGroupStep - 1) / kGroupStep * kGroupStep;
    const auto fits = [&](const PagedKernel& each) {
      if (each.group != group && each.group != rounded) return false;
      if (problem.max_queries == 1) return each.tokens == 0;
      return each.tokens == 1 || each.tokens == kTokenCountBase + problem.max_queries;
    };
    if (!left.keep(fits)) {
      return Decline{"gqa", fmt::format("Hq / Hk is {}: no such kernel at Sq {}", group, problem.max_queries)};
    }
    const Mask mask = launcher_mask(problem);
    if (!left.keep([&](const PagedKernel& each) { return each.mask == mask; })) return decline_mask(problem);
    // The launcher looks for the very count of queries first, and then for the very size of the group.
    return *std::ranges::min_element(left.rows(), {}, [](auto* each) { return std::pair(-each->tokens, each->group); });
  }

  std::vector<PagedKernel> kernels_;
  std::map<std::string, std::string> left_out_;
};

}  // namespace

std::unique_ptr<Family> open_paged(const Tree& tree) {
  const std::vector<TableRow> rows = tree.table(kPagedFolder, "pa_asm.csv");
  return rows.empty() ? nullptr : std::make_unique<Paged>(tree, rows);
}

}  // namespace attest::aiter
