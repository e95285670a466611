// The launch that mha_fwd.cu makes: its arguments, its grid, and which workgroups compute which rows.
#include <set>

#include "attest/kernels/engines/aiter/arguments.hpp"
#include "attest/kernels/engines/aiter/forward.hpp"
#include "attest/kernels/engines/aiter/sequences.hpp"

namespace attest::aiter {
namespace {

// The `opt` argument: bit 0 pairs a short causal tile with a long one, and the bits above choose how the kernel
// deals workgroups to the chip's eight dies.
enum class Tuning { Plain = 0, DealTiles = 3, DealHeads = 5 };
constexpr int64_t kDies = 8;
constexpr int64_t kIdleSlots = 64;

class Grid {
 public:
  Grid(const Problem& problem, const ForwardKernel& chosen, const Dialect& dialect)
      : problem_(problem), chosen_(chosen), rows_(launcher_length(problem.layout(Port::Q))) {
    heads_first_ = dialect.grids_heads_first_at_192 && chosen.qk_dim == 192;
    paired_ = chosen.mask != Mask::None && !heads_first_;
    slots_ = slots_for(rows_);
  }

  int64_t rows() const { return rows_; }
  Dim3 size() const { return at(problem_.batches, problem_.q_heads, slots_); }

  Tuning tuning() const {
    if (heads_first_) return Tuning::Plain;
    const bool even_deal = problem_.q_heads % kDies == 0 && rows_ <= 16384;
    return chosen_.mask == Mask::None || even_deal ? Tuning::DealHeads : Tuning::DealTiles;
  }

  // Some kernels follow the tuning and some ignore it, so this lists the workgroup of each reading.
  std::vector<Dim3> workgroups(const Sample& sample) const {
    if (sample.empty()) return near_the_ends();
    std::set<Dim3> needed;
    for (const RowRange& range : sample) {
      const int64_t live = problem_.queries[range.batch];
      const int64_t count = tiles(live, chosen_.query_tile);
      const int64_t end = tiles(std::min(range.end, live), chosen_.query_tile);
      for (int64_t tile = range.begin / chosen_.query_tile; tile < end; ++tile) {
        const int64_t slot = paired_ ? std::min(tile, count - 1 - tile) : tile;
        needed.insert(at(range.batch, range.head, slot));
        if (chosen_.mask != Mask::None) needed.insert(dealt(range.batch, range.head, slot));
      }
    }
    return {needed.begin(), needed.end()};
  }

 private:
  int64_t slots_for(int64_t rows) const { return tiles(tiles(rows, chosen_.query_tile), paired_ ? 2 : 1); }

  Dim3 at(int64_t batch, int64_t head, int64_t slot) const {
    if (chosen_.grouped) return dim3(head, batch, slot);
    return heads_first_ ? dim3(head, slot, batch) : dim3(slot, head, batch);
  }

  // The launcher sizes a group's grid by the whole token axis, so behind a far offset lie thousands of workgroups that
  // return at once. A kernel counts its slots from the first or from the last. Empty if few would be left out.
  std::vector<Dim3> near_the_ends() const {
    const int64_t kept = slots_for(problem_.max_queries) + 1;
    std::vector<Dim3> listed;
    if (slots_ <= 2 * kept + kIdleSlots) return listed;
    for (const auto& [batch, head] : sampled_heads(problem_, {})) {
      for (int64_t slot = 0; slot < kept; ++slot) {
        listed.insert(listed.end(), {at(batch, head, slot), at(batch, head, slots_ - 1 - slot)});
      }
    }
    return listed;
  }

  // The workgroup that a causal kernel gives a slot to when it reorders its work.
  Dim3 dealt(int64_t batch, int64_t head, int64_t slot) const {
    const int64_t slots = slots_for(problem_.queries[batch]);
    switch (tuning()) {
      case Tuning::DealHeads: {
        const int64_t turn = slot * kDies + head % kDies;
        return at(batch, head - head % kDies + turn / slots, turn % slots);
      }
      case Tuning::DealTiles: {
        const int64_t share = slots / kDies;
        return at(batch, head, slot < share * kDies ? slot % share * kDies + slot / share : slot);
      }
      case Tuning::Plain:
        break;
    }
    return at(batch, head, slots_ - 1 - slot);
  }

  const Problem& problem_;
  const ForwardKernel& chosen_;
  int64_t rows_;
  bool heads_first_;
  bool paired_;
  int64_t slots_;  // workgroups per batch and head
};

// The strides of a scalar are 0.
Operand descale(const Problem& problem, Port port) {
  if (!problem.has(port)) return {};
  const Layout& layout = problem.layout(port);
  return {BufferId::tensor(layout.uid), layout.strides[0] * sizeof(float), layout.strides[1] * sizeof(float)};
}

// With one head, the head stride is all that the kernel knows of the distance between batches.
Operand stats_operand(const Problem& problem) {
  Operand stats = operand(problem, Port::Stats);
  if (problem.q_heads == 1 && !is_grouped(problem)) stats.head = stats.batch;
  return stats;
}

}  // namespace

Plan plan_forward(const Problem& problem, const ForwardKernel& chosen, const Dialect& dialect, const Sample& sample) {
  Plan plan;
  const Grid grid(problem, chosen, dialect);
  if (grid.rows() == 0 || !has_rows(problem.keys)) return plan;
  const SideTables queries = add_side_tables(plan, problem, Port::Q);
  const SideTables keys = add_side_tables(plan, problem, Port::K);
  const Operand q = operand(problem, Port::Q);
  const Operand k = operand(problem, Port::K);
  const Operand v = operand(problem, Port::V);
  const Operand o = operand(problem, Port::O);
  const Operand stats = stats_operand(problem);
  const std::array descales{descale(problem, Port::DescaleQ), descale(problem, Port::DescaleK),
                            descale(problem, Port::DescaleV)};

  Launch launch = chosen.kernel->launch(grid.size(), chosen.qk_dim == 192 ? 256 : 512);
  launch.workgroups = grid.workgroups(sample);
  Slots slots(launch);
  slots.pointers({o.buffer, q.buffer, k.buffer, v.buffer, stats.buffer});
  slots.real(static_cast<float>(problem.scale));
  slots.integers(grid.rows(), q.row, chosen.query_tile * q.row, q.head, q.batch);
  slots.integers(problem.q_heads / problem.k_heads, k.row, k.head, k.batch);
  slots.integers(grid.tuning(), stats.buffer.has_value(), launcher_length(problem.layout(Port::K)));
  slots.integers(problem.qk_dim, problem.v_dim, problem.q_heads);
  slots.integers(v.row, v.head, v.batch, o.row, o.head, o.batch);
  slots.pointers({queries.lengths, keys.lengths});
  slots.integers(stats.head);
  slots.pointers({queries.starts, keys.starts, descales[0].buffer, descales[1].buffer, descales[2].buffer});
  for (const Operand& each : descales) slots.integers(each.batch, each.head);
  plan.launches.push_back(std::move(launch));
  return plan;
}

}  // namespace attest::aiter
