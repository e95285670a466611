// A gain that every element's own bound lets through, but that rounding cannot give them all. Campaigns choose inputs
// on which a gain shows; a user's own have to do as they are. docs/verdict.md has the reasoning.
#pragma once

#include <map>
#include <optional>
#include <set>

#include "attest/oracles/oracle.hpp"
#include "attest/reference/numerics.hpp"

namespace attest::python {

class CommonGain {
 public:
  struct Excess {
    double gain = 1;
    double explained = 0;  // the largest |gain - 1| that rounding explains
  };

  CommonGain(const Problem& problem, const Numerics& numerics);

  // Takes the O of one part.
  void add(const ExpectedTensor& expected, const TensorData& data);

  // In the whole of O, or in one head of one batch.
  std::optional<Excess> excess() const;

 private:
  struct Tally {
    int64_t count = 0;
    double ratios = 0;
    std::set<double> sizes;  // until there are enough
  };

  const Problem& problem_;
  const Numerics& numerics_;
  double rounding_ = 0;  // 0 if the numerics allow more than rounding to 16 bits
  Tally whole_;
  std::map<std::pair<int64_t, int64_t>, Tally> heads_;
};

}  // namespace attest::python
