// What a route declares about its own arithmetic. The bound pays for exactly these roundings.
#pragma once

#include <array>
#include <optional>

#include "attest/reference/number_format.hpp"

namespace attest {

// What a kernel rounds when it rounds its weights.
enum class WeightScale {
  Unknown,
  Score,  // exp(s - m) times a power of two, where m is one of the row's scores or its sink
  Tile,   // exp(s - m) times V's descale, scaled so that the largest of a key tile is the type's largest
};

struct Numerics {
  DataType accumulator = DataType::Float;     // scores, softmax state and matrix sums
  DataType weights = DataType::Float;         // P (backward also dS) as it enters a matrix product
  Rounding rounding = Rounding::NearestEven;  // of every conversion to a narrower format
  std::optional<DataType> scaled_query;       // set if Q is rounded again after the scale is applied
  std::optional<DataType> partial_dq;         // set if dQ is summed over key tiles in a narrow format
  std::optional<DataType> partial_dkv;        // set if dK and dV are rounded per query head before the group sum
  bool flushes_subnormals = false;
  double exp_error = 0;  // the largest |ln(computed / exact)| of an exponential that is approximated on purpose
  std::optional<DataType> scores;           // set if scores are rounded to a narrow format before the softmax
  std::optional<DataType> partial_o;        // set if the keys are split, and each part's O is rounded before the merge
  std::optional<DataType> running_dkv;      // set if dK and dV are summed over query tiles in a narrow format
  std::optional<DataType> quantised_query;  // set if each row of Q is scaled to this type's range and rounded
  WeightScale weight_scale = WeightScale::Unknown;
  std::optional<double> quantised_top;  // what those two scale to, if not to the largest number of their type
  double weight_floor = 0;              // a subnormal weight can be off by this much of the largest, not half a step

  double top_of(DataType type) const { return quantised_top.value_or(largest_of(type)); }
  bool operator==(const Numerics&) const = default;
};

// The roundings that a kernel either makes or does not, from the cheapest to the dearest.
struct OptionalRounding {
  const char* name;
  std::optional<DataType> Numerics::* type;
  const char* meaning;
};
inline constexpr std::array<OptionalRounding, 7> kOptionalRoundings{{
    {"partial_dq", &Numerics::partial_dq, "dQ is summed over key tiles in that type"},
    {"partial_dkv", &Numerics::partial_dkv, "dK and dV are rounded for each query head"},
    {"partial_o", &Numerics::partial_o, "the keys are split, and each part's O is rounded"},
    {"running_dkv", &Numerics::running_dkv, "dK and dV are summed over query tiles in that type"},
    {"scaled_query", &Numerics::scaled_query, "Q is rounded again after it is scaled"},
    {"scores", &Numerics::scores, "scores are rounded before the softmax"},
    {"quantised_query", &Numerics::quantised_query, "each row of Q is quantised inside the kernel"},
}};

}  // namespace attest
