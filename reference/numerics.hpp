// What a route declares about its own arithmetic. The bound pays for exactly these roundings.
#pragma once

#include <optional>

#include "attest/reference/number_format.hpp"

namespace attest {

struct Numerics {
  DataType accumulator = DataType::Float;     // scores, softmax state and matrix sums
  DataType weights = DataType::Float;         // P (backward also dS) as it enters a matrix product
  Rounding rounding = Rounding::NearestEven;  // of every conversion to a narrower format
  std::optional<DataType> scaled_query;       // set if Q is rounded again after the scale is applied
  std::optional<DataType> partial_dq;         // set if dQ is summed over key tiles in a narrow format
  std::optional<DataType> partial_dkv;        // set if dK and dV are rounded per query head before the group sum
  bool flushes_subnormals = false;
  double exp_error = 0;  // the largest |ln(computed / exact)| of an exponential that is approximated on purpose

  bool operator==(const Numerics&) const = default;
};

}  // namespace attest
