// Whether an output was judged at all: its bound must tell the answer from zeros, and from NaN.
#pragma once

#include <array>
#include <unordered_map>

#include "attest/oracles/tolerance.hpp"

namespace attest {

// Whether several elements of an output lie at one address (rule 33).
bool shares_addresses(const Layout& layout);

class Vacuity {
 public:
  // The problem and the expected values must outlive it.
  Vacuity(const Problem& problem, Port port, const Expected& expected, const Numerics& numerics);

  // Takes each row once, by its first element. `tolerance` has that row selected.
  void add_row(int64_t position, Index4 at, const Tolerance& tolerance);
  bool is_vacuous() const;

 private:
  // An address with several writers is the first of their kinds.
  enum Kind : uint8_t {
    kOpen,   // any number passes
    kZero,   // the answer is zero, or the -inf of an empty row
    kLoose,  // the answer is not zero, but zero passes
    kSharp,  // zero fails
    kKinds
  };

  Kind kind_of(int64_t position, int64_t column, const Tolerance& tolerance) const;
  bool add_plain_row(const Tolerance& tolerance);
  bool is_zero(int64_t position, int64_t column) const;

  Port port_;
  const Layout& layout_;
  const ExpectedTensor& tensor_;
  bool shared_;
  bool sampled_;
  double rounds_to_zero_;
  std::array<int64_t, kKinds> counts_{};
  std::unordered_map<int64_t, Kind> of_address_;  // if shared
};

}  // namespace attest
