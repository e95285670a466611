// Recipes for Q and K that give the scores a chosen shape.
#pragma once

#include <algorithm>
#include <cmath>

#include "attest/reference/cases/blueprint.hpp"

namespace attest::generator {

// Three significant bits, so that a case file reads well.
inline double tidy(double value) {
  return value == 0 ? 0 : std::ldexp(std::round(std::ldexp(value, 2 - std::ilogb(value))), std::ilogb(value) - 2);
}

class ScoreDesign {
 public:
  explicit ScoreDesign(Blueprint& blueprint)
      : blueprint_(blueprint),
        scale_(blueprint.attributes.scale.value_or(1) != 0 ? blueprint.attributes.scale.value_or(1) : 1) {}

  // Scores get about this standard deviation.
  void spread(double deviation) {
    const double per_input =
        std::sqrt(deviation / (std::abs(scale_) * std::sqrt(static_cast<double>(blueprint_.qk_dim))));
    blueprint_.recipes[Port::Q] = blueprint_.recipes[Port::K] = Recipe::bell(tidy(per_input));
  }

  // Adds `lead` to every row's scores, as a function of the key.
  void add(LeadColumn lead) {
    const double largest = std::abs(lead.base) + std::abs(lead.slope) * blueprint_.max_keys + std::abs(lead.spike);
    const double query = tidy(std::min(std::sqrt(largest / std::abs(scale_)), largest_of(blueprint_.type) / 2));
    const double unit = 1 / (query * scale_);
    blueprint_.recipes[Port::Q].lead = {.base = query};
    blueprint_.recipes[Port::K].lead = {tidy(lead.base * unit), tidy(lead.slope * unit), tidy(lead.spike * unit),
                                        lead.spike_row};
  }

 private:
  Blueprint& blueprint_;
  double scale_;
};

}  // namespace attest::generator
