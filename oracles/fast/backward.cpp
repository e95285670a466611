// Rules 27-30, a block of rows at a time: P and dS for the block, then its share of dQ, dK and dV.

#include "attest/oracles/fast/backward_weight_terms.hpp"
#include "attest/oracles/fast/gradient_sums.hpp"
#include "attest/oracles/fast/vectorised.hpp"
#include "attest/reference/support/parallel.hpp"

namespace attest::fast {
namespace {

// Query heads that add to the same elements. One thread takes them in order, so sums do not depend on the threads.
using Task = std::vector<Head>;

struct Outputs {
  Output dq, dk, dv, rng_dump;
  BroadcastGradient dbias, dsink;
};

std::vector<Task> split_into_tasks(const Problem& problem, const Outputs& outputs) {
  const bool joins_batches = outputs.dbias.sums_over(0) || outputs.dsink.sums_over(0);
  const int64_t group = outputs.dbias.sums_over(1) ? problem.q_heads : problem.head_group_size();
  std::map<std::pair<int64_t, int64_t>, Task> groups;
  for (const RowRange& range : outputs.dq->rows) {
    groups[{joins_batches ? 0 : range.batch, range.head / group}].push_back({range.batch, range.head});
  }
  std::vector<Task> tasks;
  tasks.reserve(groups.size());
  for (auto& entry : groups) tasks.push_back(std::move(entry.second));
  return tasks;
}

class BackwardWorker {
 public:
  BackwardWorker(const Inputs& inputs, std::span<const Task> tasks, Outputs& outputs)
      : inputs_(inputs),
        problem_(inputs.problem()),
        error_terms_(inputs.error_terms()),
        terms_(error_terms_ ? Terms::All : Terms::None),
        tasks_(tasks),
        outputs_(outputs),
        r_(inputs.dropout_scale()),
        scale_inv_(inputs.scalar(Port::DropoutScaleInv, problem_.dropout == Dropout::Philox ? 1 / r_ : 1)),
        scores_(inputs),
        dk_(outputs.dk, error_terms_),
        dv_(outputs.dv, error_terms_),
        weight_terms_(inputs, p_, ds_) {}

  void operator()(int64_t index) {
    for (const Head head : tasks_[index]) run_head(head);
    dk_.end_group();
    dv_.end_group();
  }

 private:
  // One live row whose Stats is finite, over the keys that its band leaves visible.
  struct Row {
    int64_t in_block;
    int64_t query;
    ScoreRow scores;
    ScoreError error;
    std::span<double> p;
    std::span<double> dp;  // dO V^T
    double e;
  };

  void run_head(Head head) {
    load(head);
    const int64_t queries = problem_.queries[head.batch];
    const int64_t keys = problem_.keys[head.batch];
    dk_.begin_query_head({head.batch, problem_.k_head_of(head.index)}, keys, problem_.k_heads == problem_.q_heads);
    dv_.begin_query_head(v_head_, keys, problem_.v_heads == problem_.q_heads);
    if (error_terms_) weight_terms_.begin_head(keys, ds_unit_);
    const int64_t block = Scores::block_rows(keys);
    for (int64_t row = 0; row < queries; row += block) run_block(row, std::min(block, queries - row));
    dk_.end_query_head(q_, ds_unit_, weight_terms_.key_summaries(Port::DK), specified_);
    dv_.end_query_head(do_, 1, weight_terms_.key_summaries(Port::DV), specified_);
  }

  void load(Head head) {
    head_ = head;
    if (scores_.select(head)) k_.load(scores_.keys(), terms_);
    const auto read = [&](Port port, Head of, int64_t rows, double factor) -> const Matrix<double>& {
      scratch_.reshape(rows, problem_.layout(port).shape[3]);
      inputs_.read_rows(port, of, 0, factor, scratch_);
      return scratch_;
    };
    const int64_t queries = problem_.queries[head.batch];
    const int64_t keys = problem_.keys[head.batch];
    if (const Head v_head{head.batch, problem_.v_head_of(head.index)}; v_head != v_head_) {
      v_head_ = v_head;
      v_.load(read(Port::V, v_head, keys, 1), problem_, head.batch);
    }
    q_.load(read(Port::Q, head, queries, problem_.scale), terms_);
    specified_ = all_finite(scratch_) && scores_.keys_are_finite() && v_.is_finite();

    do_rows_.reshape(queries, problem_.v_dim);
    inputs_.read_rows(Port::DO, head, 0, 1, do_rows_);
    do_.load(do_rows_, terms_);
    const Matrix<double>& o = read(Port::O, head, queries, 1);
    specified_ = specified_ && all_finite(do_rows_) && all_finite(o);

    do_dot_o_.resize(queries);
    dp_sizes_.resize(queries);
    const Norms largest_v = v_.largest_norms({0, keys});
    double largest_ds = 0;
    for (int64_t row = 0; row < queries; ++row) {
      do_dot_o_[row] = dot(do_rows_[row], o[row]);
      const Norms of_do = norms_of(do_rows_[row], inputs_.type());
      dp_sizes_[row] = of_do.plain * (largest_v.plain + std::abs(scale_inv_) * norm(o[row]));
      largest_ds = std::max(largest_ds, std::abs(r_) * dp_sizes_[row]);
      // As the size for which dot_error() charges that loss.
      dp_sizes_[row] +=
          alignment_loss(of_do, largest_v, problem_.v_dim, inputs_.type()) / (problem_.v_dim + kRoundingSteps);
    }
    // A power of two, so that equal weights in different heads keep equal mantissas.
    ds_unit_ = std::isnormal(largest_ds) ? std::ldexp(2, std::ilogb(largest_ds)) : 1;
  }

  void run_block(int64_t first_row, int64_t rows) {
    const KeyRange keys = scores_.multiply(first_row, rows, p_.values);
    scratch_.reshape(rows, problem_.v_dim);
    for (int64_t row = 0; row < rows; ++row) std::ranges::copy(do_rows_[first_row + row], scratch_[row].begin());
    v_.multiply(scratch_, 1, keys, ds_.values);
    if (error_terms_) weight_terms_.begin_block(keys.begin);
    for (int64_t row = 0; row < rows; ++row) run_row(row, first_row + row);
    if (error_terms_) weight_terms_.end_block(dk_.tallies(), dv_.tallies());
    if (!keys.empty()) {
      do_.add_transposed_product(p_, first_row, dv_.sums(), keys.begin);
      q_.add_transposed_product(ds_, first_row, dk_.sums(), keys.begin);
    }
    store_dq(first_row, rows, keys);
  }

  // Leaves P * M * r and G in the block.
  void run_row(int64_t in_block, int64_t query) {
    const ScoreRow scores = scores_.finish(in_block, p_.values);
    Row row{.in_block = in_block, .query = query, .scores = scores, .p = scores.scores};
    row.dp = keep_only(ds_.values[in_block], scores.first_column, std::ssize(row.p));
    row.e = scale_inv_ * do_dot_o_[query];
    mask_.resize(row.p.size(), 1);
    if (problem_.dropout != Dropout::None) inputs_.read_dropout_mask(head_, query, scores.keys.begin, mask_);
    if (const Output& dump = outputs_.rng_dump)
      store_rng_dump(scores, mask_, dump->row(dump.position_of(head_, query)));

    double stats = 0;
    inputs_.read_columns(Port::Stats, head_, query, 0, {&stats, 1});
    if (std::isinf(stats)) {
      std::ranges::fill(row.p, 0.0);
      std::ranges::fill(row.dp, 0.0);
      if (error_terms_) weight_terms_.add_row({.in_block = in_block});
      return;
    }
    if (error_terms_) row.error = scores_.error(in_block, scores, stats);
    if (std::isnan(vector_kernels().exponentiate(row.p, stats))) specified_ = false;
    if (outputs_.dsink) add_dsink(row, stats);
    if (error_terms_ || outputs_.dbias) visit_weights(row);
    vectorised([row, r = r_, mask = mask_.data()] {
#pragma omp simd
      for (size_t at = 0; at < row.p.size(); ++at) {
        row.dp[at] = r * row.p[at] * (mask[at] * row.dp[at] - row.e);
        row.p[at] *= mask[at] * r;
      }
    });
    const std::span<const double> tanh = scores_.tanh_values();
    for (size_t at = 0; at < tanh.size(); ++at) row.dp[at] *= 1 - tanh[at] * tanh[at];
  }

  void add_dsink(const Row& row, double stats) {
    const double sink = inputs_.scalar(Port::Sink, -INFINITY, {0, head_.index});
    if (sink == -INFINITY) return;
    const double p = portable_exp(sink - stats);
    const double size = dp_sizes_[row.query] / std::min(1.0, std::abs(scale_inv_));
    outputs_.dsink.add({0, head_.index, 0, 0}, -p * do_dot_o_[row.query],
                       {.count = 1,
                        .error = {.score = kRoundingSteps * (1 + std::abs(stats) + std::abs(sink))},
                        .cancellation = dot_error(problem_.v_dim, std::max<double>(p, kMagnitudeFloor) * size)});
  }

  // dBias and the error terms, before P and dP are overwritten.
  void visit_weights(const Row& row) {
    const WeightRow weights{row.in_block, row.scores.first_column, row.p,    row.dp, mask_, scores_.tanh_values(),
                            row.e,        dp_sizes_[row.query],    row.error};
    if (error_terms_) weight_terms_.add_row(weights);
    for (size_t at = 0; at < row.p.size() && outputs_.dbias; ++at) {
      if (row.p[at] == 0) continue;
      const ScoreGradient ds = weight_terms_.gradients().of(weights, at);
      const int64_t key = row.scores.keys.begin + static_cast<int64_t>(at);
      outputs_.dbias.add({head_.batch, head_.index, row.query, key}, ds.value, ds.summary);
    }
  }

  void store_dq(int64_t first_row, int64_t rows, KeyRange keys) {
    dq_.reset(rows, problem_.qk_dim, terms_);
    if (error_terms_) {
      dq_terms_.reset(rows, problem_.qk_dim);
      dq_partials_.reset(rows, problem_.qk_dim);
    }
    k_.add_product(ds_, {0, keys.begin, keys.end - keys.begin}, dq_, error_terms_ ? &dq_partials_ : nullptr);
    const int64_t first = outputs_.dq.position_of(head_, first_row);
    for (int64_t row = 0; row < rows; ++row) {
      const std::span<double> dq = outputs_.dq->row(first + row);
      for (size_t x = 0; x < dq.size(); ++x) dq[x] = specified_ ? problem_.scale * dq_.values[row][x] : NAN;
      if (!error_terms_) continue;
      dq_terms_.add_product(row, {dq_, row, k_, ds_unit_, problem_.scale}, weight_terms_.dq_summary(row),
                            dq_partials_[row]);
    }
    if (error_terms_) dq_terms_.store(outputs_.dq->terms, first);
  }

  const Inputs& inputs_;
  const Problem& problem_;
  bool error_terms_;
  Terms terms_;
  std::span<const Task> tasks_;
  Outputs& outputs_;
  double r_;
  double scale_inv_;

  // Of the head.
  Head head_;
  Head v_head_;
  Scores scores_;
  TransposedRows v_;
  Operand q_;  // scaled
  Operand k_;
  Operand do_;
  Matrix<double> do_rows_;
  std::vector<double> do_dot_o_;
  std::vector<double> dp_sizes_;  // per row, a bound on the sums of magnitudes inside dP and E
  double ds_unit_ = 1;
  bool specified_ = true;  // no input is NaN or infinite (rule 33)
  KeyGradient dk_;
  KeyGradient dv_;

  // Of the block.
  Planes p_;
  Planes ds_;
  Planes dq_;
  Matrix<double> dq_partials_;
  BackwardWeightTerms weight_terms_;
  GradientTerms dq_terms_;
  std::vector<double> mask_;
  Matrix<double> scratch_;
};

// On several threads, since there are fourteen arrays to zero, each as long as a gradient.
void allocate_gradient_terms(Expected& expected, int threads) {
  constexpr std::array kGradients{Port::DQ, Port::DK, Port::DV};
  run_tasks(std::ssize(kGradients), threads, [&] {
    return [&](int64_t task) {
      ExpectedTensor& tensor = expected.outputs.at(kGradients[task]);
      allocate_terms(tensor,
                     {&ErrorTerms::magnitude, &ErrorTerms::spread, &ErrorTerms::underflow, &ErrorTerms::partials});
      if (kGradients[task] != Port::DV) allocate_terms(tensor, {&ErrorTerms::cancellation});
    };
  });
}

}  // namespace

void run_backward(const Inputs& inputs, Expected& expected) {
  const Problem& problem = inputs.problem();
  Outputs outputs{{expected, Port::DQ},
                  {expected, Port::DK},
                  {expected, Port::DV},
                  {expected, Port::RngDump},
                  {problem, expected, Port::DBias, inputs.error_terms()},
                  {problem, expected, Port::DSink, inputs.error_terms()}};
  if (inputs.error_terms()) allocate_gradient_terms(expected, inputs.options().threads);
  const std::vector<Task> tasks = split_into_tasks(problem, outputs);
  run_tasks(std::ssize(tasks), inputs.options().threads, [&] { return BackwardWorker(inputs, tasks, outputs); });
  outputs.dbias.finish();
  outputs.dsink.finish();
}

}  // namespace attest::fast
