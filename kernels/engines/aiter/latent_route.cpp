// Which latent attention kernel serves a problem.
#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "attest/kernels/engines/aiter/columns.hpp"
#include "attest/kernels/engines/aiter/family.hpp"
#include "attest/kernels/engines/aiter/latent.hpp"
#include "attest/kernels/engines/aiter/tokens.hpp"

namespace attest::aiter {
namespace {

constexpr int64_t kPackedPageSize = 64;
constexpr int64_t kPackedColumns = 128;  // that share a descale
constexpr std::pair<int64_t, int64_t> kExpandedSizes{192, 128};
// The calls that are tried in order to learn which rows the launcher asks for.
constexpr std::array<int64_t, 7> kTriedHeads{8, 16, 32, 48, 64, 96, 128};
constexpr int64_t kTriedQueries = 8;

std::optional<LatentKey> key_of(const TableRow& row) {
  const std::map<std::string, LatentCache> caches{
      {"bf16", LatentCache::Bf16}, {"fp8", LatentCache::Fp8}, {"byte", LatentCache::Packed}};
  if (!caches.contains(row.text("kvType")) || (row.text("qType") != "bf16" && row.text("qType") != "fp8"))
    return std::nullopt;
  const auto flag = [&](const char* column) { return optional_column(row, column) != 0; };
  return LatentKey{row.text("qType") == "fp8",
                   caches.at(row.text("kvType")),
                   row.number("Gqa"),
                   flag("ps"),
                   row.number("qSeqLen"),
                   flag("prefill"),
                   flag("causal"),
                   flag("lse"),
                   flag("cprr")};
}

LatentKey expanded_key(bool is_causal) { return {true, LatentCache::Fp8, 1, true, 0, true, is_causal}; }

bool is_expanded(const Problem& problem) { return problem.layout(Port::V).uid != problem.layout(Port::K).uid; }

Refusal check_common(const Problem& problem, Features more, int64_t page_size) {
  using enum Feature;
  if (Refusal refusal = check_type(problem, std::array{Port::O}, DataType::BFloat16)) return refusal;
  if (Refusal refusal = check_type(problem, std::array{Port::Stats}, DataType::Float)) return refusal;
  if (Refusal refusal =
          check_features(problem, kCommonFeatures | more | Features{Paged, PackedTable, RaggedQ, Padded, Descale}))
    return refusal;
  if (Refusal refusal = check_paging(problem)) return refusal;
  if (problem.layout(Port::K).page_size != page_size) {
    return Decline{"block_size",
                   fmt::format("k has pages of {} rows, not {}", problem.layout(Port::K).page_size, page_size)};
  }
  if (Refusal refusal = check_sizes(problem)) return refusal;
  if (std::ranges::max(problem.queries) == 0) return Decline{"seq_len_q", "no sequence has a query"};
  for (const Port port : {Port::Q, Port::O, Port::Stats}) {
    if (Refusal refusal = check_tokens(problem, port, true)) return refusal;
  }
  return check_columns(problem, std::array{Port::K, Port::V});
}

Refusal check_expanded(const Problem& problem, DataType fp8) {
  if (std::pair(problem.qk_dim, problem.v_dim) != kExpandedSizes) return decline_head_size(problem);
  if (Refusal refusal = check_type(problem, kOperands, fp8)) return refusal;
  if (Refusal refusal = check_common(problem, {}, 1)) return refusal;
  if (problem.q_heads != problem.k_heads)
    return Decline{"gqa", "the prefill kernels have a KV head for each query head"};
  for (const Port port : {Port::K, Port::V}) {
    const int64_t columns = problem.layout(port).shape[3];
    if (Refusal refusal = check_stride(problem, port, 1, columns)) return refusal;
    if (problem.tensor(port).strides[0] != problem.k_heads * columns)
      return Decline{"layout", fmt::format("the pages of {} are not packed", name_of(port))};
  }
  if (problem.tensor(Port::K).dims[0] != problem.tensor(Port::V).dims[0])
    return Decline{"page_table", "k and v differ in their number of pages"};
  return check_scalar_descales(problem, kOperands);
}

Refusal check_latent_descales(const Problem& problem, const LatentCall& call) {
  for (const Port operand : kOperands) {
    if (!problem.has(descale_of(operand)) || is_quantised(problem.layout(operand).type)) continue;
    return Decline{"fp8", fmt::format("{} is set, and {} is bfloat16", name_of(descale_of(operand)), name_of(operand))};
  }
  if (call.cache == LatentCache::Bf16) return {};
  if (Refusal refusal = check_latent_view(problem, Port::DescaleK, Port::DescaleV)) return refusal;
  // The rotary part is bf16 with no descale, which holds an fp8 value times a power of two exactly.
  if (call.cache == LatentCache::Packed)
    return check_descales(problem, std::array{Port::K}, DataType::E8M0, 1, kPackedColumns);
  return check_scalar_descales(problem, std::span(kOperands).subspan(call.has_fp8_queries ? 0 : 1));
}

class Latent final : public Family {
 public:
  Latent(const Tree& tree, const std::vector<TableRow>& rows) : tree_(tree), fp8_(tree.architecture().fp8) {
    for (const TableRow& row : rows) {
      left_out_[tree.name_of(kLatentFolder, row)] = "the launcher never asks for its row";
      const auto key = key_of(row);
      if (!key) continue;
      // Of two rows with the same columns, the launcher meets the later first.
      if (kernels_.contains(*key)) left_out_[kernels_[*key]->name()] = "a later row has the same columns";
      kernels_[*key] = tree.kernel(kLatentFolder, row);
    }
    for (const bool is_causal : {false, true}) {
      const auto found = kernels_.find(expanded_key(is_causal));
      if (found == kernels_.end()) continue;
      left_out_[found->second->name()] = "the launcher refuses the persistent prefill on this architecture";
    }
  }

  std::vector<KernelProfile> profiles() const override {
    std::map<LatentKey, std::vector<LatentCall>> calls;
    for (const LatentCall& call : tried_calls()) {
      const auto launch = latent_launch(call, tree_.dialect());
      if (launch && kernels_.contains(launch->key)) calls[launch->key].push_back(call);
    }
    std::vector<KernelProfile> profiles;
    profiles.reserve(calls.size() + 2);
    for (const auto& [key, each] : calls) profiles.push_back(profile_of(key, each));
    for (const bool is_causal : {false, true}) {
      if (find_expanded(is_causal) != nullptr) profiles.push_back(expanded_profile(is_causal));
    }
    return profiles;
  }

  std::map<std::string, std::string> left_out() const override { return left_out_; }

  std::optional<Numerics> numerics_of(const std::string& /*kernel*/, const Problem& problem) const override {
    const bool is_fp8 = is_quantised(problem.layout(Port::Q).type);
    return Numerics{.weights = is_fp8 ? fp8_ : DataType::BFloat16,
                    .rounding = Rounding::NearestAway,
                    .flushes_subnormals = true,
                    .weight_scale = is_fp8 ? WeightScale::Score : WeightScale::Unknown};
  }

  Routing route(const Problem& problem) const override {
    const auto selected = select(problem);
    if (const Decline* decline = std::get_if<Decline>(&selected)) return *decline;
    const Kernel& kernel = *std::get<Choice>(selected).kernel;
    return Route{{kernel.routed()}, *numerics_of(kernel.name(), problem)};
  }

  Plan plan(const Problem& problem, const TensorData* data, const Sample& sample) const override {
    const auto [kernel, call] = std::get<Choice>(select(problem));
    return is_expanded(problem) ? plan_expanded(problem, call.is_causal, tree_, *kernel, sample)
                                : plan_latent(problem, call, tree_, *kernel, data, sample);
  }

  void finish(const Problem& problem, const Sample& sample, const Plan& plan, TensorData& data) const override {
    const LatentCall call = std::get<Choice>(select(problem)).call;
    is_expanded(problem) ? merge_work(problem, plan, expanded_work(problem, call.is_causal, tree_), sample, data)
                         : finish_latent(problem, call, tree_, plan, sample, data);
  }

 private:
  struct Choice {
    const Kernel* kernel;
    LatentCall call;
  };

  static std::vector<LatentCall> tried_calls() {
    using enum LatentCache;
    std::vector<LatentCall> calls;
    for (const auto& [has_fp8_queries, cache] : {std::pair{false, Bf16}, {false, Fp8}, {false, Packed}, {true, Fp8}}) {
      for (const Entry entry : {Entry::Plain, Entry::Persistent, Entry::RoundRobin, Entry::Prefill}) {
        for (const int64_t heads : kTriedHeads) {
          for (int64_t index = 0; index < 4 * kTriedQueries; ++index) {
            calls.push_back({has_fp8_queries, cache, heads, 1 + index / 4, entry, index % 2 == 0, index % 4 >= 2});
          }
        }
      }
    }
    return calls;
  }

  const Kernel* find_expanded(bool is_causal) const {
    const auto found = kernels_.find(expanded_key(is_causal));
    return found != kernels_.end() && tree_.dialect().has_wide_latent_kernels ? found->second.get() : nullptr;
  }

  KernelProfile profile_of(const LatentKey& key, const std::vector<LatentCall>& calls) const {
    using enum Feature;
    const bool is_packed = key.cache == LatentCache::Packed;
    KernelProfile profile{.name = kernels_.at(key)->name(),
                          .options = {entry_option(calls.front().entry)},
                          .required = {Paged, View, Gqa},
                          .optional = {RaggedQ, PackedTable, CuSeqLen},
                          .types = {key.has_fp8_queries ? fp8_ : DataType::BFloat16},
                          .output_types = {DataType::BFloat16},
                          .head_sizes = {{kLatentSize + kRotarySize, kLatentSize}},
                          .page_sizes = {is_packed ? kPackedPageSize : 1},
                          .query_tile = 2,
                          .key_tile = 64};
    std::set<int64_t> heads;
    for (const LatentCall& call : calls) {
      heads.insert(call.heads);
      profile.query_limit = std::max(profile.query_limit, call.queries);
    }
    profile.group_sizes.assign(heads.begin(), heads.end());
    // So that the last count of heads and the most queries go together.
    std::ranges::partition(profile.group_sizes, [&](int64_t count) {
      return std::ranges::none_of(
          calls, [&](const LatentCall& each) { return each.heads == count && each.queries == profile.query_limit; });
    });
    profile.required.set(Stats, key.has_stats);
    profile.optional.set(Stats, !key.is_persistent && !key.is_prefill);
    profile.required.set(Descale, key.cache != LatentCache::Bf16);
    if (!key.has_fp8_queries && key.cache != LatentCache::Bf16) {
      const Encoding cache = is_packed ? Encoding{fp8_, DataType::E8M0, 1, kPackedColumns} : Encoding{fp8_};
      profile.encodings = {{Port::Q, {DataType::BFloat16, std::nullopt}}, {Port::K, cache}, {Port::V, cache}};
    }
    add_mask_features(key.is_causal || key.is_prefill ? Mask::BottomRight : Mask::None, profile);
    return profile;
  }

  KernelProfile expanded_profile(bool is_causal) const {
    KernelProfile profile{.name = find_expanded(is_causal)->name(),
                          .required = {Feature::Paged, Feature::Descale},
                          .optional = {Feature::RaggedQ, Feature::PackedTable},
                          .types = {fp8_},
                          .output_types = {DataType::BFloat16},
                          .head_sizes = {kExpandedSizes},
                          .page_sizes = {1},
                          .query_tile = 256,
                          .key_tile = 128};
    add_mask_features(is_causal ? Mask::BottomRight : Mask::None, profile);
    return profile;
  }

  std::variant<Decline, Choice> select(const Problem& problem) const {
    const Mask mask = without_top_left(equivalent_masks(problem));
    const Entry entry = settings_of(problem).entry;
    const DataType query = problem.layout(Port::Q).type;
    const DataType cache = problem.layout(Port::K).type;
    const LatentCall call{query == fp8_,
                          cache != fp8_                        ? LatentCache::Bf16
                          : problem.has_block_descale(Port::K) ? LatentCache::Packed
                                                               : LatentCache::Fp8,
                          problem.q_heads,
                          std::ranges::max(problem.queries),
                          entry == Entry::V4 ? Entry::Plain : entry,
                          mask == Mask::BottomRight || (entry == Entry::Prefill && problem.max_queries == 1),
                          problem.has(Port::Stats)};
    if (Refusal refusal = is_expanded(problem) ? check_expanded(problem, fp8_) : check_latent(problem, call))
      return *refusal;
    if (mask == Mask::Window) return decline_mask(problem);
    if (is_expanded(problem)) {
      const Kernel* kernel = find_expanded(call.is_causal);
      if (kernel == nullptr) return decline_head_size(problem);
      return Choice{kernel, call};
    }
    const auto launch = latent_launch(call, tree_.dialect());
    const auto found = launch ? kernels_.find(launch->key) : kernels_.end();
    if (found != kernels_.end()) return Choice{found->second.get(), call};
    return Decline{
        "gqa", fmt::format("Hq is {} and Sq {}: the {} entry point has no such kernel for these types, {} and {} Stats",
                           call.heads, call.queries, entry_option(call.entry).second,
                           call.is_causal ? "a causal mask" : "no mask", call.has_stats ? "with" : "without")};
  }

  Refusal check_latent(const Problem& problem, const LatentCall& call) const {
    if (problem.qk_dim != kLatentSize + kRotarySize || problem.v_dim != kLatentSize) return decline_head_size(problem);
    for (const Port port : {Port::Q, Port::K}) {
      const DataType type = problem.layout(port).type;
      if (type != DataType::BFloat16 && type != fp8_)
        return decline_type(problem, port, fmt::format("bfloat16 or {}", name_of(fp8_)));
    }
    if (problem.k_heads != 1)
      return Decline{"gqa", fmt::format("k has {} heads, and a latent cache one", problem.k_heads)};
    const Features more{Feature::View, Feature::Stats, Feature::BlockDescale};
    if (Refusal refusal = check_common(problem, more, call.cache == LatentCache::Packed ? kPackedPageSize : 1))
      return refusal;
    if (Refusal refusal = check_latent_view(problem, Port::K, Port::V)) return refusal;
    if (call.cache == LatentCache::Packed && problem.tensor(Port::K).dims[0] > kMaxInt / kPackedPageSize / 2) {
      return Decline{"size_limit", fmt::format("k has {} pages", problem.tensor(Port::K).dims[0])};
    }
    return check_latent_descales(problem, call);
  }

  const Tree& tree_;
  DataType fp8_;
  std::map<LatentKey, std::shared_ptr<const Kernel>> kernels_;
  std::map<std::string, std::string> left_out_;
};

}  // namespace

std::unique_ptr<Family> open_latent(const Tree& tree) {
  const std::vector<TableRow> rows =
      tree.table_with(kLatentFolder, "mla_asm.csv", {"qType", "kvType", "Gqa", "qSeqLen"});
  return rows.empty() ? nullptr : std::make_unique<Latent>(tree, rows);
}

}  // namespace attest::aiter
