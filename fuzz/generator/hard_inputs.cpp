#include "attest/fuzz/generator/hard_inputs.hpp"

#include <fmt/format.h>

#include "attest/fuzz/generator/score_design.hpp"

namespace attest::generator {

std::vector<NamedInputs> hard_inputs(const Blueprint& blueprint) {
  std::vector<NamedInputs> all;
  const auto add = [&](const char* name, double deviation, std::optional<LeadColumn> lead = {},
                       const Recipe& values = Recipe::bell(1)) {
    Blueprint made = blueprint;
    ScoreDesign design(made);
    design.spread(deviation);
    if (lead) design.add(*lead);
    made.recipes[Port::V] = values;
    all.push_back({name, std::move(made.recipes)});
  };
  const auto keys = static_cast<double>(blueprint.max_keys);
  add("normal", 1);
  add("peaked-scores", 8);
  add("one-key-wins", 30);
  add("nearly-flat-scores", 0.01);
  add("scores-far-below-zero", 1, LeadColumn{.base = -200});
  add("scores-far-above-zero", 1, LeadColumn{.base = 100});
  add("rising-scores", 1, LeadColumn{.slope = 20 / keys});
  add("falling-scores", 1, LeadColumn{.slope = -40 / keys});
  add("spike-at-first-key", 1, LeadColumn{.spike = 12});
  add("spike-at-last-key", 1, LeadColumn{.spike = 12, .spike_row = blueprint.max_keys - 1});
  add("positive-values", 1, {}, Recipe::uniform(0.5, 2));
  add("cancelling-values", 1, {}, {.kind = Recipe::Kind::Alternating, .lo = 0.96875, .hi = 1});
  add("large-values", 1, {}, Recipe::bell(16));
  return all;
}

std::vector<NamedInputs> mask_probe_inputs(const Blueprint& blueprint) {
  std::vector<NamedInputs> all;
  for (int64_t first = 0; first < blueprint.max_keys; first += blueprint.v_dim) {
    const Recipe slice{.kind = Recipe::Kind::Indicator, .first_row = first};
    all.push_back({fmt::format("probe-keys-{}-{}", first, std::min(first + blueprint.v_dim, blueprint.max_keys) - 1),
                   {{Port::Q, Recipe::fixed(0)}, {Port::K, Recipe::bell(1)}, {Port::V, slice}}});
  }
  return all;
}

}  // namespace attest::generator
