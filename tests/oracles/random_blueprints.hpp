// Seeded cases for the oracles' property tests. They owe nothing to the fuzzer, which is built on the oracles.
#pragma once

#include "attest/oracles/oracle.hpp"
#include "attest/reference/cases/blueprint.hpp"
#include "attest/reference/support/random.hpp"

namespace attest::test {

struct Sizes {
  int64_t queries;
  int64_t keys;
  int64_t dim;
};

// Any valid mix of features and layouts, no larger than `limits`, with mild inputs.
Blueprint random_blueprint(Random& random, Direction direction, Sizes limits, DataType type);

// Adds some of rules 35 to 39.
void add_inference_features(Random& random, Blueprint& blueprint);

// Replaces the scale and the inputs by one of the families that strain a bound.
void make_hostile(Random& random, Blueprint& blueprint);

// One head of normal inputs with the usual scale.
Blueprint plain_blueprint(Sizes sizes, Features features = {});

// A problem with all its inputs, and poison in its outputs.
struct Prepared {
  explicit Prepared(const Case& spec);
  explicit Prepared(const Blueprint& blueprint) : Prepared(build_case(blueprint)) {}

  Expected fast(const OracleOptions& options = {}) const { return fast_oracle(problem, data, options); }
  Expected exact(const OracleOptions& options = {}) const { return exact_oracle(problem, data, options); }
  double get(Port port, const Index4& at) const { return read_element(problem, data, port, at); }
  void set(Port port, const Index4& at, double value, Rounding rounding = Rounding::NearestEven);
  // Writes the outputs as a kernel that makes no error but the last rounding would.
  void store(const Expected& expected);

  Problem problem;
  TensorData data;
};

// `usual`, times the environment variable ATTEST_SOAK if it is set.
int case_count(int usual);

}  // namespace attest::test
