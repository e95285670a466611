// Rules 1-14, a block of rows at a time: all their scores, each row's softmax, then the product with V.
#include "attest/oracles/fast/softmax_terms.hpp"
#include "attest/oracles/fast/vectorised.hpp"
#include "attest/reference/support/parallel.hpp"

namespace attest::fast {
namespace {

// Live rows of one head.
using Task = RowRange;

// A block is multiplied with every key that any of its rows sees, so under a narrow band it should be flat.
int64_t rows_per_block(const Problem& problem, int64_t batch) {
  const KeyRange band = problem.visible_keys(batch, problem.queries[batch] / 2);
  const bool is_narrow = band.begin > 0 && band.end - band.begin <= 512;
  return std::min<int64_t>(Scores::block_rows(problem.keys[batch]), is_narrow ? 30 : kMostBlockRows);
}

// Whole heads where there are enough of them, because a thread must lay out K and V for each head it touches.
// The last few are cut up, so that the threads finish together.
std::vector<Task> split_into_tasks(const Problem& problem, const std::vector<RowRange>& ranges, int threads) {
  const int64_t cut_up = threads <= 1 ? 0 : std::min<int64_t>(threads, std::ssize(ranges));
  std::vector<Task> tasks;
  for (int64_t index = 0; index < std::ssize(ranges); ++index) {
    const RowRange& range = ranges[index];
    const int64_t end = std::min(range.end, problem.queries[range.batch]);
    if (end <= range.begin) continue;
    const int64_t pieces = index + cut_up < std::ssize(ranges) ? 1 : 4 * threads / cut_up;
    const int64_t block = rows_per_block(problem, range.batch);
    const int64_t step = ((end - range.begin) / (pieces * block) + 1) * block;
    for (int64_t row = range.begin; row < end; row += step) {
      tasks.push_back({range.batch, range.head, row, std::min(row + step, end)});
    }
  }
  return tasks;
}

struct Outputs {
  explicit Outputs(Expected& expected)
      : o(expected, Port::O),
        stats(expected, Port::Stats),
        max(expected, Port::Max),
        sum_exp(expected, Port::SumExp),
        rng_dump(expected, Port::RngDump),
        largest_e(o->row_count()) {}

  Output o, stats, max, sum_exp, rng_dump;
  std::vector<double> largest_e;  // per row of O, for amax_s
};

// Rule 14's rounding of e.
struct Quantiser {
  DataType type;
  double scale;
  double descale;
};

class ForwardWorker {
 public:
  ForwardWorker(const Inputs& inputs, std::span<const Task> tasks, Outputs& outputs)
      : inputs_(inputs), problem_(inputs.problem()), tasks_(tasks), outputs_(outputs), scores_(inputs) {
    if (problem_.has(Port::ScaleS)) {
      quantiser_ = {inputs.type(), inputs.scalar(Port::ScaleS, 1), inputs.scalar(Port::DescaleS, 1)};
    }
    gain_ = inputs.dropout_scale() * inputs.scalar(Port::ScaleO, 1);
    subnormals_ = weight_subnormals(inputs.type(), quantiser_ ? quantiser_->scale : 1);
    lowest_normal_exponent_ = std::isnormal(subnormals_.normal) ? portable_log(subnormals_.normal) : INFINITY;
  }

  void operator()(int64_t index) {
    const Task& task = tasks_[index];
    select({task.batch, task.head});
    const int64_t block = rows_per_block(problem_, task.batch);
    for (int64_t row = task.begin; row < task.end; row += block) run_block(row, std::min(block, task.end - row));
  }

 private:
  struct Row {
    double max = 0;
    double sum = 0;
    double largest_e = 0;
    int64_t first_key = 0;
    SoftmaxTerms terms;
  };

  void select(Head head) {
    head_ = head;
    scores_.select(head);
    sink_ = inputs_.scalar(Port::Sink, -INFINITY, {0, head.index});
    const Head v_head{head.batch, problem_.v_head_of(head.index)};
    if (v_head == v_head_) return;
    v_head_ = v_head;
    value_rows_.reshape(problem_.keys[head.batch], problem_.v_dim);
    inputs_.read_rows(Port::V, v_head, 0, inputs_.head_descale(Port::V, v_head), value_rows_);
    values_are_finite_ = all_finite(value_rows_);
    // On long rows the magnitudes matter little, and an estimate saves a matrix product.
    constexpr int64_t kMostKeysForMagnitudes = 1024;
    terms_ = value_rows_.rows() <= kMostKeysForMagnitudes ? Terms::All : Terms::Squares;
    if (!inputs_.error_terms()) terms_ = Terms::None;
    values_.load(value_rows_, terms_);
  }

  void run_block(int64_t first_row, int64_t rows) {
    const KeyRange keys = scores_.multiply(first_row, rows, weights_.values);
    weights_.shape_terms(terms_);
    rows_.clear();
    for (int64_t row = 0; row < rows; ++row) rows_.push_back(softmax(row, first_row + row));
    sums_.reset(rows, problem_.v_dim, terms_);
    values_.add_product(weights_, {0, keys.begin, keys.end - keys.begin}, sums_);
    for (int64_t row = 0; row < rows; ++row) {
      store_output(row, first_row + row);
      store_statistics(rows_[row], first_row + row);
    }
  }

  // Leaves the weights of the numerator in the block.
  Row softmax(int64_t row_in_block, int64_t query) {
    const ScoreRow scores = scores_.finish(row_in_block, weights_.values);
    const std::span<double> e = scores.scores;
    clear_weight_terms(row_in_block);
    mask_.resize(problem_.dropout != Dropout::None || outputs_.rng_dump ? e.size() : 0);
    if (!mask_.empty()) inputs_.read_dropout_mask(head_, query, scores.keys.begin, mask_);
    if (const Output& dump = outputs_.rng_dump)
      store_rng_dump(scores, mask_, dump->row(dump.position_of(head_, query)));

    Row row{.max = std::max(scores.extremes.highest, sink_), .first_key = scores.keys.begin};
    if (inputs_.error_terms() && std::isfinite(row.max)) row.terms = describe_scores(row_in_block, scores, row.max);
    row.sum = vector_kernels().exponentiate(e, row.max);
    if (sink_ != -INFINITY) row.sum += portable_exp(sink_ - row.max);
    if (std::isnan(row.sum) || !scores_.keys_are_finite()) return {.max = NAN, .sum = NAN, .largest_e = NAN};
    if (row.sum == 0) return row;

    row.largest_e = sink_ < row.max ? 1 : portable_exp(scores.extremes.highest - row.max);
    if (row.terms.peak >= 0) describe_weights(row_in_block, scores, row.terms);
    for (size_t at = 0; at < mask_.size(); ++at) e[at] *= mask_[at];
    if (quantiser_) {
      for (double& weight : e) weight = round_to(quantiser_->type, weight * quantiser_->scale) * quantiser_->descale;
    }
    return row;
  }

  void clear_weight_terms(int64_t row_in_block) {
    if (terms_ == Terms::All) std::ranges::fill(weights_.magnitudes[row_in_block], 0);
    if (terms_ != Terms::None) std::ranges::fill(weights_.squares[row_in_block], 0);
  }

  SoftmaxTerms describe_scores(int64_t row_in_block, const ScoreRow& row, double max) const {
    SoftmaxTerms terms{.count = static_cast<double>(row.scores.size()),
                       .error = scores_.error(row_in_block, row, max),
                       .periodic = is_periodic(row.scores, inputs_.type()),
                       .lowest_exponent = row.extremes.lowest - max};
    const size_t peak = vector_kernels().find(row.scores, row.extremes.highest);
    if (peak < row.scores.size() && row.scores[peak] != -INFINITY) terms.peak = static_cast<int64_t>(peak);
    return terms;
  }

  void describe_weights(int64_t row_in_block, const ScoreRow& row, SoftmaxTerms& terms) {
    const std::span<const double> e = row.scores;
    const VectorKernels& kernels = vector_kernels();
    magnitudes_.resize(e.size());
    const std::span<float> magnitudes =
        terms_ == Terms::All ? weights_.magnitudes[row_in_block].subspan(row.first_column, e.size()) : magnitudes_;
    float* const squares = weights_.squares[row_in_block].data() + row.first_column;
    bins_.resize(e.size());
    measure(e, Binner(inputs_.type()), magnitudes.data(), bins_.data());
    count_row_repeats(bins_, squares);
    terms.root_squares = std::sqrt(square(magnitudes, squares));
    terms.peak_repeats = squares[terms.peak] / floored_square(magnitudes[terms.peak]);
    terms.subnormal_loss = terms.lowest_exponent < lowest_normal_exponent_ ? kernels.subnormal_loss(e, subnormals_) : 0;
    terms.peak_e = e[terms.peak];
    terms.peak_underflows = terms.peak_e < subnormals_.normal;
    // The floor keeps a peak far below the sink inside the bound when the scores themselves are uncertain.
    terms.peak_weight = std::max<double>(terms.peak_e, kMagnitudeFloor) * (mask_.empty() ? 1 : mask_[terms.peak]);
    magnitudes[terms.peak] = squares[terms.peak] = 0;
    for (size_t at = 0; at < mask_.size(); ++at) {
      const auto kept = static_cast<float>(std::abs(mask_[at]));
      magnitudes[at] *= kept;
      squares[at] *= kept * kept;
      terms.largest_mask = std::max<double>(terms.largest_mask, kept);
    }
  }

  void store_output(int64_t row_in_block, int64_t query) {
    const Row& row = rows_[row_in_block];
    const int64_t position = outputs_.o.position_of(head_, query);
    const std::span<double> o = outputs_.o->row(position);
    outputs_.largest_e[position] = row.largest_e;
    // A kernel may turn a masked NaN into 0 * NaN (rule 34), so no row of such a head has a specified result.
    if (std::isnan(row.sum) || !values_are_finite_) return std::fill(o.begin(), o.end(), NAN);
    if (row.sum == 0) return;
    const std::span<double> numerators = sums_.values[row_in_block];
    const double factor = gain_ / row.sum;
    for (size_t x = 0; x < o.size(); ++x) o[x] = numerators[x] * factor;
    if (row.terms.peak < 0) return;

    const double requantised = quantiser_ ? quantiser_->scale * quantiser_->descale : 1;
    if (requantised != 1) {
      for (double& numerator : numerators) numerator /= requantised;
    }
    store_output_terms(
        row.terms,
        {.sum = row.sum,
         .gain = gain_ * requantised,
         .saturates = quantiser_ && std::abs(quantiser_->scale) > format_of(quantiser_->type).largest(),
         .numerators = numerators,
         .magnitudes = terms_ == Terms::All ? sums_.magnitudes[row_in_block] : estimate_magnitudes(row_in_block),
         .squares = sums_.squares[row_in_block],
         .peak_values = value_rows_[row.first_key + row.terms.peak],
         .largest_values = values_.largest()},
        outputs_.o->terms, position);
  }

  // The least of three upper bounds on the sum of |weight * v| without the peak.
  std::span<float> estimate_magnitudes(int64_t row_in_block) {
    const Row& row = rows_[row_in_block];
    const SoftmaxTerms& terms = row.terms;
    const double all_largest = terms.largest_mask * (row.sum - terms.peak_e + terms.count * 0x1p-52);
    const double heaviest = terms.largest_mask * std::max<double>(terms.peak_e, kMagnitudeFloor);
    const std::span<const float> squares = sums_.squares[row_in_block];
    magnitudes_.resize(squares.size());
    vectorised([=, count = terms.count, totals = values_.totals(), estimates = magnitudes_.data()] {
      for (size_t x = 0; x < squares.size(); ++x) {
        const double estimate = std::min(std::sqrt(count * squares[x]), heaviest * totals[x]);
        estimates[x] = static_cast<float>(std::min(estimate, all_largest));
      }
    });
    return magnitudes_;
  }

  void store_statistics(const Row& row, int64_t query) const {
    if (row.sum == 0) return;
    const auto store = [&](const Output& output, double value, double unit) {
      const int64_t position = output.position_of(head_, query);
      output->values[position] = value;
      if (inputs_.error_terms()) store_denominator_terms(row.terms, row.sum, unit, output->terms, position);
    };
    if (outputs_.stats) store(outputs_.stats, row.max + portable_log(row.sum), row.sum);
    if (outputs_.max) store(outputs_.max, row.max, row.sum);
    if (outputs_.sum_exp) store(outputs_.sum_exp, row.sum, 1);
  }

  const Inputs& inputs_;
  const Problem& problem_;
  std::span<const Task> tasks_;
  Outputs& outputs_;
  std::optional<Quantiser> quantiser_;
  double gain_ = 1;
  SubnormalRange subnormals_{};
  double lowest_normal_exponent_ = 0;

  Head head_;
  Head v_head_;
  double sink_ = 0;
  Scores scores_;
  Matrix<double> value_rows_;
  bool values_are_finite_ = true;
  Terms terms_ = Terms::None;
  Operand values_;

  Planes weights_;
  Planes sums_;
  std::vector<Row> rows_;
  std::vector<double> mask_;
  std::vector<float> magnitudes_;
  std::vector<Bin> bins_;
};

// Pad rows and empty rows keep these values (rule 8), and terms of zero.
void prepare(Expected& expected, bool error_terms) {
  for (auto& [port, tensor] : expected.outputs) {
    if (port == Port::Stats || port == Port::Max) tensor.values.assign(tensor.values.size(), -INFINITY);
    if (error_terms && port != Port::RngDump) {
      allocate_terms(tensor, {&ErrorTerms::magnitude, &ErrorTerms::spread, &ErrorTerms::underflow});
    }
  }
}

// NaN if any is.
template <class T>
double largest_magnitude(const std::vector<T>& values) {
  double largest = 0;
  for (const double value : values) largest = std::isnan(value) ? value : std::max(largest, std::abs(value));
  return largest;
}

// A maximum is as uncertain as the most uncertain of its candidates.
void store_amax(double value, const ErrorTerms& of_o, double element_factor, ExpectedTensor& amax) {
  amax.values[0] = value;
  for (const ErrorTermField& field : kErrorTermFields) {
    for (float& term : amax.terms.*field.array) {
      term = round_up(largest_magnitude(of_o.*field.array) * (field.per_row ? 1 : element_factor));
    }
  }
}

}  // namespace

void run_forward(const Inputs& inputs, Expected& expected) {
  prepare(expected, inputs.error_terms());
  Outputs outputs(expected);
  const int threads = inputs.options().threads;
  const std::vector<Task> tasks = split_into_tasks(inputs.problem(), outputs.o->rows, threads);
  run_tasks(std::ssize(tasks), threads, [&] { return ForwardWorker(inputs, tasks, outputs); });

  if (ExpectedTensor* amax = find_output(expected, Port::AmaxS)) {
    store_amax(largest_magnitude(outputs.largest_e), outputs.o->terms, 0, *amax);
  }
  if (ExpectedTensor* amax = find_output(expected, Port::AmaxO)) {
    const double unscale = 1 / std::abs(inputs.scalar(Port::ScaleO, 1));
    store_amax(largest_magnitude(outputs.o->values) * unscale, outputs.o->terms, unscale, *amax);
  }
}

}  // namespace attest::fast
