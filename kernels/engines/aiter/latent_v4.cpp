// DeepSeek-V4's latent attention: the rules and the launch of asm_mla_v4.cu.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "attest/kernels/engines/aiter/arguments.hpp"
#include "attest/kernels/engines/aiter/columns.hpp"
#include "attest/kernels/engines/aiter/family.hpp"
#include "attest/kernels/engines/aiter/latent.hpp"
#include "attest/kernels/engines/aiter/sequences.hpp"
#include "attest/kernels/engines/aiter/tokens.hpp"

namespace attest::aiter {
namespace {

constexpr int64_t kBlock = 64;  // columns that share a descale
constexpr int64_t kFp8Columns = kLatentSize - kRotarySize;
constexpr int64_t kWorkgroupRows = 64;

// A row's fp8 values, then each of their descales twice; and in another buffer its last block in bf16.
class PackedRows {
 public:
  PackedRows(const Problem& problem, Port port, int64_t rows, const TensorData* data)
      : problem_(problem),
        port_(port),
        data_(data),
        fp8_(rows * kLatentSize, poison()),
        rotary_(rows * 2 * kRotarySize, poison()) {}

  void pack(const Index4& start, int64_t position) {
    const Layout& layout = problem_.layout(port_);
    std::array<std::byte, kLatentSize> bytes{};
    read_stored_row(layout, *data_, start, std::span(bytes).first(kFp8Columns));
    for (int64_t index = 0; index < 2 * kFp8Columns / kBlock; ++index) {
      const double descale = read_descale(problem_, *data_, port_, {start[0], start[1], start[2], index / 2 * kBlock});
      bytes[kFp8Columns + index] = static_cast<std::byte>(encode(DataType::E8M0, descale));
    }
    fp8_.write(position * kLatentSize, bytes);
    std::array<double, kLatentSize> values{};
    read_row(layout, data_->at(layout.uid), start[0], start[1], start[2], values);
    apply_descales(problem_, *data_, port_, start, values);
    encode_run(DataType::BFloat16, std::span(values).last(kRotarySize), bytes.data());
    rotary_.write(position * 2 * kRotarySize, std::span(bytes).first(2 * kRotarySize));
  }

  std::pair<BufferId, BufferId> add_to(Plan& plan) && {
    const std::string name(name_of(port_));
    const BufferId fp8 = add_scratch(plan, {name + "_packed", std::move(fp8_), false});
    return {fp8, add_scratch(plan, {name + "_rope", std::move(rotary_), false})};
  }

 private:
  uint64_t poison() const { return data_ != nullptr ? data_->at(problem_.layout(port_).uid).poison() : ~uint64_t{0}; }

  const Problem& problem_;
  Port port_;
  const TensorData* data_;
  SparseBuffer fp8_;
  SparseBuffer rotary_;
};

BufferId add_sinks(Plan& plan, const Problem& problem, const TensorData* data) {
  SparseBuffer sinks(problem.q_heads * sizeof(float));
  for (int64_t head = 0; data != nullptr && head < problem.q_heads; ++head) {
    const double sink = problem.has(Port::Sink) ? read_element(problem, *data, Port::Sink, {0, head, 0, 0}) : -HUGE_VAL;
    write_bits(sinks, DataType::Float, head, encode(DataType::Float, sink));
  }
  return add_scratch(plan, {"sink", std::move(sinks), false});
}

class LatentV4 final : public Family {
 public:
  LatentV4(const Tree& tree, const std::vector<TableRow>& rows) : architecture_(tree.architecture()) {
    for (const TableRow& row : rows) {
      // Every call that the launcher knows is turned into this one.
      const bool is_asked = row.text("qType") == "fp8" && row.text("kvType") == "fp8" &&
                            row.number("Gqa") == kWorkgroupRows && row.number("qSeqLen") == 1 &&
                            std::ranges::none_of(std::array{"ps", "prefill", "causal", "lse"},
                                                 [&](const char* name) { return flag_column(row, name); });
      if (is_asked && !kernel_) kernel_ = tree.kernel(kLatentV4Folder, row);
      left_out_[tree.name_of(kLatentV4Folder, row)] = "the launcher never asks for its row";
    }
  }

  std::vector<KernelProfile> profiles() const override {
    using enum Feature;
    if (!kernel_) return {};
    const Encoding encoding{architecture_.fp8, DataType::E8M0, 1, kBlock};
    return {{.name = kernel_->name(),
             .required = {Paged, View, Gqa, Descale},
             .optional = {RaggedQ, PackedTable, CuSeqLen, Sink},
             .types = {architecture_.fp8},
             .output_types = {DataType::BFloat16},
             .head_sizes = {{kLatentSize, kLatentSize}},
             .group_sizes = {32, 64, 128, 16},
             .page_sizes = {1},
             .query_tile = 2,
             .key_tile = 32,
             .query_limit = 4,
             .encodings = {{Port::Q, encoding}, {Port::K, encoding}, {Port::V, encoding}},
             .scale = 1 / std::sqrt(static_cast<float>(kLatentSize))}};
  }

  std::map<std::string, std::string> left_out() const override { return left_out_; }

  std::optional<Numerics> numerics_of(const std::string& /*kernel*/, const Problem& /*problem*/) const override {
    return Numerics{.weights = DataType::BFloat16, .flushes_subnormals = true};
  }

  Routing route(const Problem& problem) const override {
    if (Refusal refusal = check(problem)) return *refusal;
    return Route{{kernel_->routed()}, *numerics_of(kernel_->name(), problem)};
  }

  Plan plan(const Problem& problem, const TensorData* data, const Sample& sample) const override {
    const int64_t tokens = problem.batches * problem.max_queries;
    PackedRows queries(problem, Port::Q, tokens * problem.q_heads, data);
    PackedRows cache(problem, Port::K, problem.tensor(Port::K).dims[0], data);
    if (data != nullptr) pack(problem, sample, queries, cache);
    Plan plan;
    const auto [q, q_rotary] = std::move(queries).add_to(plan);
    const auto [kv, kv_rotary] = std::move(cache).add_to(plan);
    const PageLists lists = add_page_lists(plan, problem);
    const int64_t splits = splits_of(problem);
    const auto [parts, lse] = add_partial_results(plan, problem, tokens * splits);
    const BufferId starts = add_int_table(plan, "split_indptr", running_sums(std::vector(problem.batches, splits)));
    const BufferId sinks = add_sinks(plan, problem, data);
    const BufferId counts = add_scratch(plan, {"valid_split_count", SparseBuffer(problem.batches * sizeof(int32_t))});

    Launch launch = kernel_->launch(
        dim3(tiles(problem.q_heads * problem.max_queries, kWorkgroupRows), problem.batches, splits), 256);
    keep_sampled_batches(sample, launch);
    Slots slots(launch);
    slots.pointers(
        {splits == 1 ? operand(problem, Port::O).buffer : parts, lse, q, kv, lists.starts, lists.pages, std::nullopt});
    slots.real(1 / std::sqrt(static_cast<float>(kLatentSize)));
    slots.integers(problem.q_heads, splits, 0, 0, 0);
    slots.pointers({lists.query_starts, starts});
    slots.integers(splits == 1);
    slots.pointers({q_rotary, kv_rotary, sinks, counts});
    slots.integers(splits > 1);
    plan.launches.push_back(std::move(launch));
    return plan;
  }

  void finish(const Problem& problem, const Sample& sample, const Plan& plan, TensorData& data) const override {
    if (splits_of(problem) == 1) return;
    std::vector<int64_t> counts(problem.batches);
    const int64_t least_keys = problem.q_heads == 16 && problem.max_queries == 1 ? 32 : 16;
    for (int64_t batch = 0; batch < problem.batches; ++batch) {
      const auto written =
          static_cast<int32_t>(read_bits(scratch_named(plan, "valid_split_count"), DataType::Int32, batch));
      counts[batch] = std::min<int64_t>(written, divide_up(problem.keys[batch], least_keys));
    }
    merge_splits(problem, plan, splits_of(problem), counts, sample, data);
  }

 private:
  int64_t splits_of(const Problem& problem) const {
    return split_count(problem, tiles(problem.q_heads, kWorkgroupRows), architecture_.compute_units, 0);
  }

  static void pack(const Problem& problem, const Sample& sample, PackedRows& queries, PackedRows& cache) {
    for (const auto& [batch, head] : sampled_heads(problem, sample)) {
      for (int64_t row = 0; row < problem.max_queries; ++row) {
        queries.pack({batch, head, row, 0}, (batch * problem.max_queries + row) * problem.q_heads + head);
      }
    }
    for (const auto& [batch, head] : sampled_kv_heads(problem, sample)) {
      for (int64_t key = 0; key < problem.keys[batch]; ++key)
        cache.pack({batch, head, key, 0}, problem.layout(Port::K).pages[batch][key]);
    }
  }

  Refusal check(const Problem& problem) const {
    using enum Feature;
    if (!kernel_ || problem.qk_dim != kLatentSize) return decline_head_size(problem);
    if (Refusal refusal = check_type(problem, kOperands, architecture_.fp8)) return refusal;
    if (Refusal refusal = check_type(problem, std::array{Port::O}, DataType::BFloat16)) return refusal;
    const Features allowed{Paged, PackedTable, RaggedQ, Padded, View, Descale, BlockDescale, Sink};
    if (Refusal refusal = check_features(problem, kCommonFeatures | allowed)) return refusal;
    if (Refusal refusal = check_paging(problem)) return refusal;
    if (problem.layout(Port::K).page_size != 1) return Decline{"block_size", "a page holds more than one token"};
    if (Refusal refusal = check_latent_view(problem, Port::K, Port::V)) return refusal;
    if (Refusal refusal = check_descales(problem, kOperands, DataType::E8M0, 1, kBlock)) return refusal;
    if (Refusal refusal = check_latent_view(problem, Port::DescaleK, Port::DescaleV)) return refusal;
    if (Refusal refusal = check_scale(problem, 1 / std::sqrt(static_cast<double>(kLatentSize)), "1/sqrt(512)"))
      return refusal;
    if (std::ranges::count(equivalent_masks(problem), Mask::None) == 0) return decline_mask(problem);
    // Its Python sizes every buffer by the longest sequence.
    if (std::ranges::min(problem.queries) != problem.max_queries)
      return Decline{"seq_len_q", "the sequences differ in their number of queries"};
    const int64_t heads = problem.q_heads;
    const bool has_kernel = heads == 16 ? problem.max_queries <= 4 && problem.max_queries != 3
                                        : problem.max_queries == 1 && (heads == 32 || heads == 64 || heads == 128);
    if (problem.k_heads != 1 || !has_kernel) {
      return Decline{"gqa", fmt::format("Hq is {} and Hk {}: no such kernel at Sq {}", heads, problem.k_heads,
                                        problem.max_queries)};
    }
    return check_tokens(problem, Port::O, true);
  }

  const Architecture& architecture_;
  std::shared_ptr<const Kernel> kernel_;
  std::map<std::string, std::string> left_out_;
};

}  // namespace

std::unique_ptr<Family> open_latent_v4(const Tree& tree) {
  const std::vector<TableRow> rows = tree.table_with(
      kLatentV4Folder, "mla_v4_asm.csv", {"qType", "kvType", "Gqa", "qSeqLen", "ps", "prefill", "causal", "lse"});
  return rows.empty() ? nullptr : std::make_unique<LatentV4>(tree, rows);
}

}  // namespace attest::aiter
