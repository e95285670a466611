#include "attest/oracles/vacuity.hpp"

#include <algorithm>
#include <cmath>

#include "attest/oracles/fast/vectorised.hpp"

namespace attest {

bool shares_addresses(const Layout& layout) {
  for (size_t axis = layout.storage == Storage::Dense ? 0 : 1; axis < 4; ++axis) {
    if (layout.shape[axis] > 1 && layout.strides[axis] == 0) return true;
  }
  return false;
}

Vacuity::Vacuity(const Problem& problem, Port port, const Expected& expected, const Numerics& numerics)
    : port_(port),
      layout_(problem.layout(port)),
      tensor_(expected.outputs.at(port)),
      shared_(shares_addresses(layout_)),
      sampled_(!expected.sample.empty()),
      rounds_to_zero_(is_float(layout_.type) ? subnormal_error(layout_.type, numerics) : 0) {}

// But for the oracle's own rounding, as in the dQ and dK of a row with one key, or the rounding of the output.
bool Vacuity::is_zero(int64_t position, int64_t column) const {
  const ErrorTerms& terms = tensor_.terms;
  const int64_t at = position * tensor_.columns + column;
  const double sums = (term(terms.count, position) + kFinalSteps) * term(terms.magnitude, at);
  return std::abs(tensor_.values[at]) <= std::max(rounds_to_zero_, 0x1p-52 * (sums + term(terms.cancellation, at)));
}

Vacuity::Kind Vacuity::kind_of(int64_t position, int64_t column, const Tolerance& tolerance) const {
  const double wanted = tolerance.wanted(column);
  // Nobody reads rng_dump at masked positions.
  if (std::isnan(wanted)) return port_ == Port::RngDump ? kZero : kOpen;
  if (std::isinf(tolerance.bound(column, 0))) return kOpen;
  if (std::isinf(wanted)) return kZero;
  // A row outside the sample may have written last.
  if (shared_ && sampled_) return kOpen;
  if (std::abs(wanted) > tolerance.bound(column, 0)) return kSharp;
  return is_zero(position, column) ? kZero : kLoose;
}

// Counts a row at once if each element is sharp or exactly zero.
bool Vacuity::add_plain_row(const Tolerance& tolerance) {
  int64_t sharp = 0;
  int64_t zeros = 0;
  fast::vectorised([&sharp, &zeros, wanted = tolerance.wanted(), below = tolerance.below(), above = tolerance.above()] {
    int64_t sharp_here = 0;
    int64_t zeros_here = 0;
    for (size_t x = 0; x < wanted.size(); ++x) {
      const double size = std::abs(wanted[x]);
      const double lower = below[x];
      const double upper = above[x];
      const double bound = wanted[x] > 0 ? lower : upper;
      sharp_here += static_cast<int>(size > bound) & static_cast<int>(size < INFINITY);
      zeros_here += static_cast<int>(size == 0) & static_cast<int>(bound < INFINITY);
    }
    sharp = sharp_here;
    zeros = zeros_here;
  });
  if (sharp + zeros < tensor_.columns) return false;
  counts_[kSharp] += sharp;
  counts_[kZero] += zeros;
  return true;
}

void Vacuity::add_row(int64_t position, Index4 at, const Tolerance& tolerance) {
  if (!shared_ && add_plain_row(tolerance)) return;
  for (; at[3] < tensor_.columns; ++at[3]) {
    const Kind kind = kind_of(position, at[3], tolerance);
    if (shared_) {
      Kind& known = of_address_.try_emplace(layout_.offset(at), kind).first->second;
      known = std::min(known, kind);
    } else {
      ++counts_[kind];
    }
  }
}

bool Vacuity::is_vacuous() const {
  std::array<int64_t, kKinds> counts = counts_;
  for (const auto& [address, kind] : of_address_) ++counts[kind];
  const bool accepts_zeros = counts[kLoose] > 0 && counts[kSharp] == 0;
  return accepts_zeros || (counts[kOpen] > 0 && counts[kOpen] >= counts[kLoose] + counts[kSharp]);
}

}  // namespace attest
