#include "attest/oracles/fast/passes.hpp"

#include "attest/oracles/bound.hpp"
#include "attest/oracles/fast/vectorised.hpp"
#include "attest/oracles/fast/weighted_sum.hpp"

namespace attest {
namespace fast {

ExpectedTensor* find_output(Expected& expected, Port port) {
  const auto found = expected.outputs.find(port);
  return found == expected.outputs.end() ? nullptr : &found->second;
}

void allocate_terms(ExpectedTensor& tensor, std::initializer_list<std::vector<float> ErrorTerms::*> per_element) {
  for (const auto array : per_element) tensor.terms.*array = large_zeros<float>(tensor.values.size());
  for (const ErrorTermField& field : kErrorTermFields) {
    if (field.per_row) (tensor.terms.*field.array).resize(tensor.row_count());
  }
}

void store_row_terms(ErrorTerms& terms, int64_t position, double count, const ScoreError& error) {
  terms.count[position] = round_up(count);
  terms.score[position] = round_up(error.score);
  terms.query[position] = round_up(error.query);
}

void store_rng_dump(const ScoreRow& row, std::span<const double> mask, std::span<double> dump) {
  for (size_t at = 0; at < mask.size(); ++at) {
    if (row.scores[at] != -INFINITY) dump[row.keys.begin + at] = mask[at];
  }
}

SubnormalRange weight_subnormals(DataType input, double factor) {
  const FloatFormat& format = format_of(underflow_format(input));
  return {format.smallest_normal() / std::abs(factor), format.smallest_subnormal() / std::abs(factor)};
}

}  // namespace fast

Expected fast_oracle(const Problem& problem, const TensorData& data, const OracleOptions& options) {
  Expected expected = blank_expected(problem, options.sample);
  if (ExpectedTensor* dump = fast::find_output(expected, Port::RngDump)) dump->values.assign(dump->values.size(), NAN);
  const fast::Inputs inputs(problem, data, options);
  (problem.is_backward() ? fast::run_backward : fast::run_forward)(inputs, expected);
  // The sign and payload of a computed NaN depend on the instructions that made it.
  for (auto& [port, tensor] : expected.outputs) {
    fast::vectorised([values = std::span(tensor.values)] {
      if (std::ranges::count_if(values, [](double value) { return std::isnan(value); }) == 0) return;
      for (double& value : values) value = std::isnan(value) ? NAN : value;
    });
  }
  return expected;
}

void derive_forward_results(const Problem& problem, TensorData& data, const OracleOptions& options) {
  Expected results;
  for (const Port port : {Port::O, Port::Stats}) {
    results.outputs[port] = blank_tensor(problem, port, options.sample);
  }
  OracleOptions values_only = options;
  values_only.error_terms = false;
  fast::run_forward(fast::Inputs(problem, data, values_only), results);
  for (const auto& output : results.outputs) {
    const Layout& layout = problem.layout(output.first);
    SparseBuffer& buffer = data.at(layout.uid);
    output.second.for_each_row([&](int64_t position, int64_t batch, int64_t head, int64_t row) {
      // Pad rows stay poison: they must not influence the gradients (rule 34).
      if (row < problem.queries[batch]) write_row(layout, buffer, batch, head, row, output.second.row(position));
    });
  }
}

}  // namespace attest
