// Judges a kernel's output bytes against the oracle (rules 31-34).
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "attest/oracles/oracle.hpp"
#include "attest/reference/numerics.hpp"
#include "attest/reference/verdict.hpp"

namespace attest {

// The worst element of one kind in one output.
struct Mismatch {
  FaultKind kind = FaultKind::WrongValue;  // or Unwritten, StrayWrite
  Port port = Port::O;
  std::optional<Index4> index;  // none for a byte outside every element
  int64_t element_offset = 0;
  double expected = 0;
  double actual = 0;
  double bound = 0;
  double ratio = 0;     // error / bound; infinite for NaN, an unwritten element or a stray write
  int64_t count = 0;    // elements like it
  std::string summary;  // one line with the tensor, the index, both values and the bound
};

struct Comparison {
  std::vector<Mismatch> mismatches;
  double worst_ratio = 0;  // the largest error / bound over all elements, failing ones included
  // The outputs that were not judged: their bound accepts NaN, or all zeros where the answer is not zero.
  // It does not depend on what the kernel wrote. See vacuity.hpp.
  std::vector<Port> vacuous;
};

// `data` holds the inputs and the outputs. Where V is only poison, O is not held to its range.
Comparison compare(const Problem& problem, const Expected& expected, const Numerics& numerics, const TensorData& data);

using WrongElementVisitor = std::function<void(const Index4& at, double actual, double expected)>;

// The same for the elements of one output, with a visit to each that is wrong.
Comparison compare_output(const Problem& problem, Port port, const Expected& expected, const Numerics& numerics,
                          const TensorData& data, const WrongElementVisitor& visit = {});

// Whether the elements of one output are right, by a bound that is not vacuous.
bool passes(const Problem& problem, Port port, const Expected& expected, const Numerics& numerics,
            const TensorData& data);

}  // namespace attest
