#include "attest/oracles/keep_rate.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace attest {

std::optional<std::string> implausible_keep_rate(const ExpectedTensor& rng_dump, double drop_probability) {
  const auto kept = static_cast<double>(std::ranges::count(rng_dump.values, 1.0));
  const double visible = kept + static_cast<double>(std::ranges::count(rng_dump.values, 0.0));
  // Engines may hold the probability in 8 bits. The rest is Hoeffding's inequality.
  const double allowed = visible / 256 + std::sqrt(visible * std::log(2e12) / 2);
  if (std::abs(kept - visible * (1 - drop_probability)) <= allowed) return std::nullopt;
  return fmt::format("rng_dump keeps {} of {} visible keys, though each is dropped with probability {:.4g}", kept,
                     visible, drop_probability);
}

}  // namespace attest
