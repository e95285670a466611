// The right answer, and how far from it a correct kernel may be.
#pragma once

#include <array>
#include <map>
#include <span>
#include <string_view>
#include <vector>

#include "attest/reference/problem.hpp"
#include "attest/reference/tensor_data.hpp"

namespace attest {

// How strongly an output responds to each kind of rounding, whatever the engine. Bound (bound.hpp) prices them with
// a route's Numerics; docs/verdict.md derives them. An array that an output does not need is empty. Entries are
// rounded up to 8 significant bits, so they compress well.
struct ErrorTerms {
  // One entry per element.
  std::vector<float> magnitude;     // the most that a relative change of 1 in every weight can move it
  std::vector<float> spread;        // the same for independent changes: a root sum of squares
  std::vector<float> underflow;     // the most that weights below the normal range of fp16 or fp8 can move it
  std::vector<float> cancellation;  // the error of dP - E, in unit roundoffs of the accumulator
  std::vector<float> partials;      // the sum of |partial sum| over key tiles (dQ) or query heads (dK, dV)
  // One entry per row.
  std::vector<float> count;  // of the summands
  std::vector<float> score;  // the error of a score, in unit roundoffs of the accumulator
  std::vector<float> query;  // the most that a relative change of 1 in Q can move a score

  bool operator==(const ErrorTerms&) const = default;
};

struct ErrorTermField {
  std::string_view name;
  std::vector<float> ErrorTerms::* array;
  bool per_row;
};
inline constexpr std::array<ErrorTermField, 8> kErrorTermFields{{
    {"magnitude", &ErrorTerms::magnitude, false},
    {"spread", &ErrorTerms::spread, false},
    {"underflow", &ErrorTerms::underflow, false},
    {"cancellation", &ErrorTerms::cancellation, false},
    {"partials", &ErrorTerms::partials, false},
    {"count", &ErrorTerms::count, true},
    {"score", &ErrorTerms::score, true},
    {"query", &ErrorTerms::query, true},
}};

// One output's values in fp64, before they are rounded to its type. NaN marks an unspecified element (rule 33).
struct ExpectedTensor {
  std::vector<RowRange> rows;  // judged_rows(); `head` counts this tensor's own heads
  int64_t columns = 0;
  std::vector<double> values;  // those rows, one after another
  ErrorTerms terms;

  int64_t row_count() const { return columns == 0 ? 0 : std::ssize(values) / columns; }
  std::span<double> row(int64_t position) { return std::span(values).subspan(position * columns, columns); }
  std::span<const double> row(int64_t position) const { return std::span(values).subspan(position * columns, columns); }
  double at(const Index4& index) const;  // for single elements; RowFinder is faster for many

  // Calls visit(position, batch, head, row) in order.
  template <class Visit>
  void for_each_row(Visit visit) const {
    int64_t position = 0;
    for (const RowRange& range : rows) {
      for (int64_t row = range.begin; row < range.end; ++row) visit(position++, range.batch, range.head, row);
    }
  }
};

// Where a row lies among those of an ExpectedTensor, which must outlive it.
class RowFinder {
 public:
  explicit RowFinder(const ExpectedTensor& tensor);
  int64_t position_of(int64_t batch, int64_t head, int64_t row) const;  // throws std::out_of_range

 private:
  std::span<const RowRange> ranges_;
  std::vector<int64_t> positions_;
};

struct Expected {
  Sample sample;
  // A sample leaves out the outputs that depend on every row: amax_s, amax_o, dBias and dSink.
  std::map<Port, ExpectedTensor> outputs;
};

// The rows of a tensor that must be written (rule 31) and lie in the sample: sorted, disjoint and not empty.
std::vector<RowRange> judged_rows(const Problem& problem, Port port, const Sample& sample = {});

// One tensor or every output, with zeros for values and no error terms.
ExpectedTensor blank_tensor(const Problem& problem, Port port, const Sample& sample = {});
Expected blank_expected(const Problem& problem, const Sample& sample = {});

struct OracleOptions {
  int threads = 1;
  Sample sample;
  bool error_terms = true;
  // Rule 13's older reading: seeded dropout keeps what the engine has already written to rng_dump.
  bool mask_from_rng_dump = false;
};

// In fp64. The same bits on any machine, SIMD level and thread count, and in any sample.
Expected fast_oracle(const Problem& problem, const TensorData& data, const OracleOptions& options = {});
// With 113-bit arithmetic, at about a microsecond for ten products. Gives no error terms.
Expected exact_oracle(const Problem& problem, const TensorData& data, const OracleOptions& options = {});

// Fills the O and Stats inputs of a backward problem from its Q, K and V.
void derive_forward_results(const Problem& problem, TensorData& data, const OracleOptions& options = {});

}  // namespace attest
