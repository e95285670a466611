#include "attest/kernels/engines/reference/passes.hpp"

#include <algorithm>
#include <cmath>

#include "attest/reference/support/arithmetic.hpp"

namespace attest::reference {
namespace {

// Each block loads and stores the sums once more, so large ones are faster.
constexpr double kLargestEdge = 4096;
constexpr double kBlockBudget = 0x1p32;  // bytes, for P and G

void store_largest(Planner& planner, const Array& values, Port port) {
  if (!planner.wants(port)) return;
  Box box{values, values.shape};
  planner.fold_in_place(box, {3, 2, 1, 0}, hip::Fold::LargestMagnitude);
  planner.store(values, port);
}

class BackwardPass {
 public:
  BackwardPass(Planner& planner, int64_t edge)
      : planner_(planner),
        problem_(planner.problem()),
        queries_(longest(problem_.queries)),
        keys_(longest(problem_.keys)),
        block_{problem_.batches, problem_.q_heads, std::min(edge, round_up(queries_, kBlockStep)),
               std::min(edge, round_up(keys_, kBlockStep))},
        e_(planner.new_row_values("E")),
        kept_p_(planner.new_array("P", block_)),
        g_(planner.new_array("G", block_)),
        d_q_(planner.new_result(Port::DQ)),
        d_k_(planner.new_result(Port::DK)),
        d_v_(planner.new_result(Port::DV)) {
    if (!planner.wants(Port::DBias)) return;
    d_s_ = planner.new_array("dS", block_);
    d_bias_ = planner.new_result(Port::DBias);
  }

  void plan() {
    add_row_terms();
    for (int64_t query = 0; query < queries_; query += block_[2]) {
      for (int64_t key = 0; key < keys_; key += block_[3]) {
        const hip::Block block{static_cast<int>(query), static_cast<int>(key)};
        if (!is_visible(block)) continue;
        add_weights(block);
        add_product(block, g_, Port::K, d_q_);
        add_product(block, g_, Port::Q, d_k_);
        add_product(block, kept_p_, Port::DO, d_v_);
        if (d_s_) add_bias_gradient(block);
      }
    }
    planner_.store(d_q_, Port::DQ);
    planner_.store(d_k_, Port::DK);
    planner_.store(d_v_, Port::DV);
    planner_.store(d_bias_, Port::DBias);
  }

 private:
  // Both edges of the band only ever move right.
  bool is_visible(const hip::Block& block) const {
    for (int64_t batch = 0; batch < problem_.batches; ++batch) {
      const int64_t last = std::min(block.first_query + block_[2], problem_.queries[batch]) - 1;
      if (last >= block.first_query && problem_.visible_keys(batch, last).end > block.first_key &&
          problem_.visible_keys(batch, block.first_query).begin < block.first_key + block_[3]) {
        return true;
      }
    }
    return false;
  }

  void add_row_terms() {
    const Array sink_terms = planner_.new_row_values("dSink");
    Call<hip::RowTermArguments> call(problem_);
    hip::RowTermArguments& args = call.args;
    call.point(args.lengths, planner_.lengths());
    call.bind(args.o, Port::O);
    call.bind(args.d_o, Port::DO);
    call.bind(args.stats, Port::Stats);
    call.bind(args.sink, Port::Sink, -INFINITY);
    call.bind(args.dropout_scale_inverse, Port::DropoutScaleInv,
              1 - double{problem_.attributes().dropout_probability.value_or(0)});
    call.bind(args.e, e_);
    call.bind(args.sink_terms, sink_terms);
    planner_.launch("backward_rows", call, {problem_.batches, problem_.q_heads, queries_});
    if (!planner_.wants(Port::DSink)) return;
    Box box{sink_terms, sink_terms.shape};
    planner_.fold_in_place(box, {2, 0}, hip::Fold::Sum);
    planner_.store(sink_terms, Port::DSink);
  }

  void add_weights(const hip::Block& block) {
    Call<hip::WeightArguments> call(problem_);
    hip::WeightArguments& args = call.args;
    args.block = block;
    call.bind(args.scores, planner_.lengths());
    call.bind(args.v, Port::V);
    call.bind(args.d_o, Port::DO);
    call.bind(args.stats, Port::Stats);
    call.bind(args.e, e_);
    call.bind(args.kept_p, kept_p_);
    call.bind(args.g, g_);
    if (d_s_) call.bind(args.d_s, *d_s_);
    planner_.launch("backward_weights", call, {block_[0], block_[1], block_[2], 1, planner_.tiling().weights_lds()});
  }

  void add_product(const hip::Block& block, const Array& weights, Port operand, const Array& sums) {
    Call<hip::ProductArguments> call(problem_);
    hip::ProductArguments& args = call.args;
    args.block = block;
    args.transposed = operand != Port::K;
    call.bind(args.mask, planner_.lengths());
    call.bind(args.weights, weights);
    call.bind(args.operand, operand);
    call.bind(args.sums, sums);
    planner_.launch("backward_product", call,
                    {sums.shape[0], sums.shape[1], block_[args.transposed ? 3 : 2], sums.shape[3],
                     planner_.tiling().product_lds()});
  }

  void add_bias_gradient(const hip::Block& block) {
    Box sum{*d_s_, block_};
    sum.extents[2] = std::min(block_[2], queries_ - block.first_query);
    sum.extents[3] = std::min(block_[3], keys_ - block.first_key);
    Index4 origin{0, 0, block.first_query, block.first_key};
    for (const int axis : {0, 1, 2, 3}) {
      if (d_bias_.shape[axis] > 1) continue;
      origin[axis] = 0;
      if (sum.extents[axis] > 1) planner_.fold_in_place(sum, {axis}, hip::Fold::Sum);
    }
    planner_.accumulate(sum, {d_bias_, sum.extents, origin});
  }

  Planner& planner_;
  const Problem& problem_;
  int64_t queries_;
  int64_t keys_;
  Index4 block_;
  Array e_, kept_p_, g_, d_q_, d_k_, d_v_, d_bias_;
  std::optional<Array> d_s_;
};

}  // namespace

int64_t largest_block(const Problem& problem) {
  const double edge = std::sqrt(kBlockBudget / (2 * sizeof(double)) / problem.batches / problem.q_heads);
  return std::max<int64_t>(1, static_cast<int64_t>(std::min(edge, kLargestEdge)) / kBlockStep) * kBlockStep;
}

void plan_forward(Planner& planner) {
  const Problem& problem = planner.problem();
  const Array o = planner.new_result(Port::O);
  const Array stats = planner.new_row_values("Stats");
  const Array max = planner.new_row_values("Max");
  const Array sum_exp = planner.new_row_values("Sum_exp");
  const Array largest_weight = planner.new_row_values("amax_s");

  Call<hip::ForwardArguments> call(problem);
  hip::ForwardArguments& args = call.args;
  call.bind(args.scores, planner.lengths());
  call.bind(args.v, Port::V);
  call.bind(args.block_mask, Port::BlockMask);
  call.bind(args.sink, Port::Sink, -INFINITY);
  call.bind(args.descale_v, Port::DescaleV);
  call.bind(args.scale_s, Port::ScaleS);
  call.bind(args.descale_s, Port::DescaleS);
  call.bind(args.o, o);
  call.bind(args.stats, stats);
  call.bind(args.max, max);
  call.bind(args.sum_exp, sum_exp);
  call.bind(args.largest_weight, largest_weight);
  planner.launch("forward", call, {o.shape[0], o.shape[1], o.shape[2], o.shape[3], planner.tiling().forward_lds()});

  planner.store(o, Port::O);
  planner.store(stats, Port::Stats, -INFINITY);
  planner.store(max, Port::Max, -INFINITY);
  planner.store(sum_exp, Port::SumExp);
  store_largest(planner, o, Port::AmaxO);
  store_largest(planner, largest_weight, Port::AmaxS);
}

void plan_backward(Planner& planner, int64_t block_edge) { BackwardPass(planner, block_edge).plan(); }

}  // namespace attest::reference
