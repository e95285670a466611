// Where two sets of inputs or of fp64 values differ.
#pragma once

#include <string>
#include <vector>

#include "attest/oracles/oracle.hpp"

namespace attest {

// One line for each input that has the same name and size in both and other bytes, with the first element that
// differs: "q[0,1,2,3] is 0.5 <a_name> and 0.25 <b_name> (7 elements)".
std::vector<std::string> input_differences(const Problem& a_problem, const TensorData& a, std::string_view a_name,
                                           const Problem& b_problem, const TensorData& b, std::string_view b_name);

struct ValueDifference {
  Port port = Port::O;
  Index4 index{};  // of the largest
  double reference = 0;
  double other = 0;
  double size = 0;    // of the largest; infinite if only one of the two is finite
  int64_t count = 0;  // of elements that differ by more than the noise of fp64

  std::string describe(std::string_view other_name, std::string_view reference_name) const;
};

struct ValueDifferences {
  std::vector<ValueDifference> outputs;
  bool identical = true;  // not even by noise

  double largest() const;
};

// `reference` has the error terms that say how much noise to allow. `other` may be a sample of its rows.
// Outputs whose rows or columns do not correspond are left out.
ValueDifferences value_differences(const Problem& problem, const Expected& reference, const Expected& other);

}  // namespace attest
