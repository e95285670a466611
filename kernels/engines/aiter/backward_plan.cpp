// The launches that mha_bwd.cu makes, and the host steps of the entry points around them.
#include <algorithm>
#include <numbers>

#include "attest/kernels/engines/aiter/arguments.hpp"
#include "attest/kernels/engines/aiter/backward.hpp"
#include "attest/kernels/engines/aiter/sequences.hpp"

namespace attest::aiter {
namespace {

constexpr uint32_t kThreads = 256;
constexpr int64_t kNarrowRowStep = 16;  // the rows of a 16-bit dQ workspace are padded to a multiple of this
constexpr std::array kKeyGradients{Port::DK, Port::DV};

bool shares_kv_heads(const Problem& problem) { return problem.q_heads != problem.k_heads; }

// With shared KV heads the kernels write a dK and a dV for each query head, into packed BSHD buffers.
Layout per_query_head(const Problem& problem, Port port) {
  Layout layout = problem.layout(port);
  const int64_t rows = launcher_length(layout);
  const int64_t row = problem.q_heads * layout.shape[3];
  const bool ragged = layout.storage == Storage::Ragged;
  if (ragged) {
    layout.origins = sequence_starts(layout);
    for (int64_t& origin : layout.origins) origin *= row;
  }
  layout.shape[1] = problem.q_heads;
  layout.strides = {ragged ? 0 : rows * row, layout.shape[3], row, 1};
  layout.span = (ragged ? 1 : problem.batches) * rows * row;
  return layout;
}

class Planner {
 public:
  Planner(const Problem& problem, const BackwardPasses& passes, const Sample& sample)
      : problem_(problem), passes_(passes), sample_(sample), rows_(query_rows(problem)) {
    // First, so that sum_head_groups finds them.
    dk_ = key_gradient(Port::DK);
    dv_ = key_gradient(Port::DV);
    queries_ = add_side_tables(plan_, problem, Port::Q);
    keys_ = add_side_tables(plan_, problem, Port::K);
    d_ = row_sums();
    dq_sums_ = passes.post != nullptr ? dq_workspace() : operand(problem, Port::DQ);
  }

  Plan plan() && {
    plan_.launches.push_back(pre_pass());
    plan_.launches.push_back(main_pass());
    if (passes_.post != nullptr) plan_.launches.push_back(post_pass());
    return std::move(plan_);
  }

 private:
  int64_t padded_queries() const { return tiles(problem_.max_queries, kNarrowRowStep) * kNarrowRowStep; }

  Operand key_gradient(Port port) {
    if (!shares_kv_heads(problem_)) return operand(problem_, port);
    const Layout layout = per_query_head(problem_, port);
    const uint64_t size = size_of(layout.type);
    const std::string name = std::string(name_of(port)) + "_expanded";
    return {add_scratch(plan_, {name, SparseBuffer(layout.bytes(), output_poison(layout.type))}),
            layout.strides[0] * size, layout.strides[1] * size, layout.strides[2] * size};
  }

  // D has the strides of Stats, which routing has found packed.
  Operand row_sums() {
    const uint64_t head = rows_ * sizeof(float);
    const uint64_t batch = problem_.q_heads * head;
    const bool grouped = is_grouped(problem_);
    SparseBuffer bytes((grouped ? 1 : problem_.batches) * batch, output_poison(DataType::Float));
    return {add_scratch(plan_, {"softmax_d", std::move(bytes)}), grouped ? 0 : batch, head, sizeof(float)};
  }

  Operand dq_workspace() {
    const bool fp32 = passes_.main->fp32_atomics;
    const uint64_t row = fp32 ? problem_.qk_dim * 4 : (problem_.qk_dim == 192 ? 192 : 128) * 2;
    const uint64_t head = (fp32 ? rows_ : padded_queries()) * row;
    const uint64_t batch = problem_.q_heads * head;
    const uint64_t batches = fp32 && is_grouped(problem_) ? 1 : problem_.batches;
    return {add_scratch(plan_, {"dq_acc", SparseBuffer(batches * batch, 0)}), batches == 1 ? 0 : batch, head, row};
  }

  Launch launch_of(const BackwardKernel& pass, int64_t per_head) const {
    Launch launch = pass.kernel->launch(dim3(per_head, problem_.q_heads, problem_.batches), kThreads);
    if (sample_.empty()) return launch;
    for (const auto& [batch, head] : sampled_heads(problem_, sample_)) {
      for (int64_t tile = 0; tile < per_head; ++tile) launch.workgroups.push_back(dim3(tile, head, batch));
    }
    return launch;
  }

  Launch pre_pass() const {
    Launch launch = launch_of(*passes_.pre, tiles(problem_.max_queries, passes_.pre->tile));
    const std::array operands{operand(problem_, Port::O), operand(problem_, Port::DO), d_};
    Slots slots(launch);
    for (const Operand& each : operands) slots.pointers({each.buffer});
    for (const Operand& each : operands) slots.integers(each.head, each.batch, each.row);
    slots.integers(rows_, problem_.qk_dim);
    slots.pointers({queries_.lengths, queries_.starts});
    return launch;
  }

  // The launcher's mask_x and mask_y: how many keys the first query sees, and how many queries see the first key.
  std::pair<int64_t, int64_t> window() const {
    if (passes_.main->mask != Mask::Window) return {0, 0};
    const Band band = effective_band(problem_);
    const int64_t keys = launcher_length(problem_.layout(Port::K));
    const int64_t shift = band.diagonal == Diagonal::TopLeft ? 0 : keys - rows_;
    return {band.right ? *band.right + 1 + shift : keys, band.left ? *band.left - shift : rows_};
  }

  Launch main_pass() const {
    const BackwardKernel& main = *passes_.main;
    const bool paired = main.mask == Mask::TopLeft || main.mask == Mask::BottomRight;
    Launch launch = launch_of(main, tiles(tiles(problem_.max_keys, main.tile), paired ? 2 : 1));
    const Operand q = operand(problem_, Port::Q);
    const Operand k = operand(problem_, Port::K);
    const Operand v = operand(problem_, Port::V);
    const Operand d_o = operand(problem_, Port::DO);
    Slots slots(launch);
    slots.pointers({dq_sums_.buffer, dk_.buffer, dv_.buffer, q.buffer, k.buffer, v.buffer, d_o.buffer,
                    operand(problem_, Port::Stats).buffer, d_.buffer});
    slots.real(static_cast<float>(problem_.scale));
    slots.real(std::numbers::log2e_v<float>);
    slots.integers(rows_, main.tile * k.row, q.head, q.batch, q.row);
    slots.integers(problem_.q_heads / problem_.k_heads, k.head, k.batch, k.row, dk_.row);
    slots.integers(launcher_length(problem_.layout(Port::K)), problem_.qk_dim, problem_.v_dim, problem_.q_heads);
    slots.integers(v.head, v.batch, v.row, d_o.head, d_o.batch, d_o.row);
    slots.integers(dk_.head, dk_.batch, dv_.head, dv_.batch, dv_.row, d_.head);
    slots.pointers({queries_.lengths, keys_.lengths, queries_.starts, keys_.starts});
    const auto [mask_x, mask_y] = window();
    slots.integers(main.fp32_atomics ? problem_.max_queries : padded_queries(), mask_x, mask_y);
    return launch;
  }

  Launch post_pass() const {
    Launch launch = launch_of(*passes_.post, tiles(problem_.max_queries, passes_.post->tile));
    const Operand dq = operand(problem_, Port::DQ);
    Slots slots(launch);
    slots.pointers({dq_sums_.buffer, dq.buffer});
    slots.integers(dq_sums_.head, dq_sums_.batch, dq_sums_.row, dq.head, dq.batch, dq.row, rows_, problem_.qk_dim);
    slots.pointers({queries_.lengths, queries_.starts});
    return launch;
  }

  const Problem& problem_;
  const BackwardPasses& passes_;
  const Sample& sample_;
  int64_t rows_;  // the launcher's seqlen_q
  Plan plan_;
  SideTables queries_;
  SideTables keys_;
  Operand dk_;
  Operand dv_;
  Operand d_;
  Operand dq_sums_;
};

// Sums one row over a group of query heads in fp32, as PyTorch does. An element that the kernel left unwritten in
// some head stays unwritten.
void sum_group_row(const Layout& from, const SparseBuffer& expanded, const Layout& to, SparseBuffer& gradient,
                   const Index4& at) {
  const int64_t group = from.shape[1] / to.shape[1];
  const auto poison = static_cast<uint16_t>(expanded.poison());
  std::vector<uint16_t> bits(from.shape[3]);
  std::vector<double> values(bits.size());
  std::vector<float> sums(bits.size());
  std::vector<bool> unwritten(bits.size());
  for (int64_t head = at[1] * group; head < (at[1] + 1) * group; ++head) {
    const std::span bytes = std::as_writable_bytes(std::span(bits));
    expanded.read(from.row_offset(at[0], head, at[2]) * sizeof(uint16_t), bytes);
    decode_run(from.type, bytes.data(), values);
    for (size_t column = 0; column < bits.size(); ++column) {
      sums[column] += static_cast<float>(values[column]);
      if (bits[column] == poison) unwritten[column] = true;
    }
  }
  for (size_t column = 0; column < bits.size(); ++column) {
    bits[column] = unwritten[column] ? poison : static_cast<uint16_t>(encode(to.type, sums[column]));
  }
  gradient.write(to.offset(at) * sizeof(uint16_t), std::as_bytes(std::span(bits)));
}

}  // namespace

int64_t query_rows(const Problem& problem) {
  const int64_t rows = launcher_length(problem.layout(Port::Q));
  const bool has_head_stride = is_grouped(problem) && problem.q_heads > 1;
  return has_head_stride ? std::max(rows, problem.layout(Port::Stats).strides[1]) : rows;
}

Plan plan_backward(const Problem& problem, const BackwardPasses& passes, const Sample& sample) {
  return has_rows(problem.queries) ? Planner(problem, passes, sample).plan() : Plan();
}

double workspace_bytes(const Problem& problem) {
  const int64_t batches = is_grouped(problem) ? 1 : problem.batches;
  const int64_t rows = std::max({batches * query_rows(problem), batches * launcher_length(problem.layout(Port::K)),
                                 problem.batches * (problem.max_queries + kNarrowRowStep)});
  return static_cast<double>(rows) * static_cast<double>(problem.q_heads) * static_cast<double>(problem.qk_dim) * 4;
}

void sum_head_groups(const Problem& problem, const Sample& sample, const Plan& plan, TensorData& data) {
  if (!shares_kv_heads(problem)) return;
  const int64_t group = problem.q_heads / problem.k_heads;
  for (size_t position = 0; position < kKeyGradients.size(); ++position) {
    const Layout& to = problem.layout(kKeyGradients[position]);
    const Layout from = per_query_head(problem, kKeyGradients[position]);
    for (const auto& [batch, head] : sampled_heads(problem, sample)) {
      for (int64_t row = 0; head % group == 0 && row < to.stored_rows(batch); ++row) {
        sum_group_row(from, plan.scratch[position].bytes, to, data.at(to.uid), {batch, head / group, row, 0});
      }
    }
  }
}

}  // namespace attest::aiter
