// The scale and the input families. Uniform noise alone gives nearly flat rows, which hide most faults.
#include <algorithm>
#include <cmath>

#include "attest/fuzz/generator/draws.hpp"
#include "attest/fuzz/generator/score_design.hpp"

namespace attest::generator {
namespace {

std::optional<float> draw_scale(Random& random, int64_t qk_dim) {
  const double usual = 1 / std::sqrt(static_cast<double>(qk_dim));
  const double choice = random.unit();
  if (choice < 0.6) return static_cast<float>(usual);
  if (choice < 0.75) return std::nullopt;
  if (choice < 0.96) return random.pick({0.01F, 0.05F, 0.125F, 0.3F, 1.0F, 2.0F});
  return choice < 0.98 ? 0.0F : static_cast<float>(-usual);
}

int64_t draw_key(Random& random, const Blueprint& blueprint) {
  const int64_t keys = blueprint.keys.empty() || random.chance(0.5) ? blueprint.max_keys : random.pick(blueprint.keys);
  return random.chance(0.6) ? std::max<int64_t>(keys - random.pick({1, 1, 1, 2, 3}), 0)
                            : random.between(0, blueprint.max_keys - 1);
}

void draw_scores(Random& random, Blueprint& blueprint) {
  ScoreDesign design(blueprint);
  const double choice = random.unit();
  if (choice < 0.1) return;  // hipDNN's uniform noise, whatever the scale makes of it
  design.spread(1);
  if (choice < 0.4) return;
  if (choice < 0.55) return design.spread(random.pick({3, 8, 30}));
  if (choice < 0.6) return design.spread(random.pick({300, 3000}));
  if (choice < 0.65) return design.spread(0.01);
  if (choice < 0.7) {
    blueprint.recipes[Port::Q] = Recipe::fixed(0);
  } else if (choice < 0.82) {
    design.add({.base = random.pick({-60000.0, -3000.0, -200.0, -30.0, 100.0, 3000.0, 60000.0})});
  } else if (choice < 0.91) {
    design.add({.slope = random.pick({-40.0, 4.0, 20.0, 200.0}) / blueprint.max_keys});
  } else {
    design.add({.spike = random.pick({5.0, 12.0, 100.0}), .spike_row = draw_key(random, blueprint)});
  }
}

void draw_values(Random& random, Blueprint& blueprint) {
  Recipe& values = blueprint.recipes[Port::V];
  // Noise often hides one key among a thousand, so long rows are probed more often.
  const double choice = blueprint.max_keys > 1000 && random.chance(0.4) ? 1 : random.unit();
  if (choice < 0.45) {
    values = Recipe::bell(random.pick({1, 1, 1, 16}));
  } else if (choice < 0.6) {
    values = Recipe::uniform(-1, 1);
  } else if (choice < 0.75) {
    values = Recipe::uniform(0.5, 2);  // nothing cancels, so a wrong gain shows
  } else if (choice < 0.83) {
    values = {.kind = Recipe::Kind::Alternating, .lo = 0.96875, .hi = 1};
  } else if (choice < 0.87) {
    const DataType type = blueprint.type_of(Port::V);
    values = Recipe::bell((is_float(type) ? format_of(type).smallest_normal() : 1) * random.pick({0.25, 4.0}));
  } else {
    // A mask probe: each column shows whether one key was seen, and an unseen key's column must be exactly 0.
    const int64_t first = draw_key(random, blueprint) - random.between(0, blueprint.v_dim - 1);
    values = {.kind = Recipe::Kind::Indicator, .first_row = std::max<int64_t>(first, 0)};
    if (random.chance(0.3)) values.batch = random.between(0, blueprint.batches - 1);
    blueprint.recipes[Port::Q] = Recipe::fixed(0);
  }
}

Recipe draw_logits(Random& random) {
  if (random.chance(0.7)) return Recipe::bell(random.pick({1, 1, 8}));
  return {.kind = Recipe::Kind::Sprinkled, .value = -HUGE_VAL, .density = random.pick({0.1, 0.5, 0.97})};
}

}  // namespace

void draw_inputs(const Aim& aim, Random& random, Blueprint& blueprint) {
  blueprint.seed = random.bits() >> 32;
  blueprint.attributes.scale = draw_scale(random, blueprint.qk_dim);
  if (aim.profile.scale) blueprint.attributes.scale = aim.profile.scale;
  draw_scores(random, blueprint);
  draw_values(random, blueprint);
  if (blueprint.features.has(Feature::Bias)) blueprint.recipes[Port::Bias] = draw_logits(random);
  if (blueprint.features.has(Feature::Sink)) blueprint.recipes[Port::Sink] = draw_logits(random);
  if (blueprint.features.has(Feature::Backward)) {
    blueprint.recipes[Port::DO] = random.chance(0.8) ? Recipe::bell(1) : Recipe::uniform(0.5, 2);
  }
  // Scores past 2^31, where a kernel's rounded maximum and its unrounded scores can lie an overflow apart.
  if (std::min(largest_of(blueprint.type), largest_of(blueprint.type_of(Port::K))) > 0x1p64 && random.chance(0.015)) {
    blueprint.recipes[Port::Q] = blueprint.recipes[Port::K] = Recipe::fixed(random.pick({4128.0, 133120.0, 1e7}));
  }
  fit_inputs_to_encodings(aim, random, blueprint);
}

}  // namespace attest::generator
