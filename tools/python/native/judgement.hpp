// Judges every row of a given call, a part at a time, so that memory stays near that of its tensors.
#pragma once

#include <array>
#include <functional>
#include <map>

#include "attest/oracles/compare.hpp"
#include "common_gain.hpp"
#include "given_call.hpp"

namespace attest::python {

struct OutputJudgement {
  int64_t elements = 0;
  int64_t unspecified = 0;  // because an input is NaN or infinite (rule 33)
  bool is_vacuous = false;
  double worst_ratio = 0;
  std::optional<CommonGain::Excess> common_gain;

  // Of the elements that are wrong.
  int64_t wrong = 0;
  int64_t not_finite = 0;
  int64_t too_large = 0;  // further from 0 than expected
  double products = 0;    // with the next, the least-squares gain
  double squares = 0;
  std::array<std::vector<bool>, 4> along;  // for each axis, where they lie
  Mismatch worst;
  std::optional<std::string> missing_rounding;
};

struct Effort {
  int threads = 1;
  bool glances = false;  // only at a few rows of a forward call
  std::function<void()> between_parts;
};

std::map<Port, OutputJudgement> judge(const GivenCall& call, const Numerics& numerics, const Effort& effort);

// Takes a row where the caller keeps it, with the larger side of each element's bound.
using RowVisitor =
    std::function<void(Port port, const Index4& place, std::span<const double> values, std::span<const double> bounds)>;

void visit_expected(const GivenCall& call, const Numerics& numerics, const Effort& effort, const RowVisitor& visit);

}  // namespace attest::python
