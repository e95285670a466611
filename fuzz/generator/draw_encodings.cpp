// Quantised operands: their types and descales, and inputs that suit them.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "attest/fuzz/generator/draws.hpp"

namespace attest::generator {
namespace {

Encoding draw_encoding(Random& random) {
  using enum DataType;
  return {.type = random.pick({Fp8E4M3, Fp8E4M3, Fp8E4M3Fnuz, Fp8E5M2, Int8, Int8, Fp6E2M3, Fp6E3M2, Fp4E2M1}),
          .descale_type = random.chance(0.3) ? E8M0 : Float,
          .block_rows = random.pick({0, 1, 1, 1, 4, 32, 256}),
          .block_columns = random.pick({0, 0, 0, 1, 8, 32})};
}

void draw_any_encodings(Random& random, Blueprint& blueprint) {
  blueprint.features.set(Feature::Descale);
  Encoding& query = blueprint.encodings[Port::Q] = draw_encoding(random);
  const bool is_query_kept = blueprint.features.has(Feature::ScaleS) || blueprint.features.has(Feature::DropoutMask) ||
                             blueprint.features.has(Feature::DropoutPhilox) || random.chance(0.5);
  if (is_query_kept) query.type = blueprint.type;
  if (!is_quantised(query.type) && random.chance(0.7)) query.descale_type.reset();
  blueprint.type = query.type;
  blueprint.output_type = random.pick({DataType::BFloat16, DataType::Float});
  blueprint.sink_type = DataType::Float;
  blueprint.encodings[Port::V] = blueprint.encodings[Port::K] = draw_encoding(random);
  if (!blueprint.features.has(Feature::View) && random.chance(0.4))
    blueprint.encodings[Port::V] = draw_encoding(random);
}

bool has_descale(const Blueprint& blueprint, Port operand) {
  const auto found = blueprint.encodings.find(operand);
  return blueprint.features.has(Feature::Descale) && (found == blueprint.encodings.end() || found->second.descale_type);
}

double size_of(const Recipe& recipe, int64_t rows) {
  const LeadColumn lead = recipe.lead.value_or(LeadColumn());
  const double noise = recipe.kind == Recipe::Kind::Fixed ? std::abs(recipe.value) : std::max(-recipe.lo, recipe.hi);
  const double of_lead = std::abs(lead.base) + std::abs(lead.slope) * static_cast<double>(rows) + std::abs(lead.spike);
  return std::max(recipe.kind == Recipe::Kind::Bell ? 3 * noise : noise, of_lead);
}

// As a quantiser leaves them: the stored values fill the type, and the descales undo that.
void fill_range(Blueprint& blueprint, Port operand) {
  const auto found = blueprint.recipes.find(operand);
  if (found == blueprint.recipes.end() || found->second.kind == Recipe::Kind::Indicator) return;
  const double size = size_of(found->second, operand == Port::Q ? 0 : blueprint.max_keys);
  if (size == 0) return;
  const double factor = std::ldexp(1.0, std::ilogb(largest_of(blueprint.type_of(operand)) / size));
  found->second = found->second.times(factor);
  blueprint.recipes[descale_of(operand)] = facts_of(descale_of(operand)).recipe.times(1 / factor);
}

// Q and K are zeros and ones, and a product of 1 is a score of ln 2. Every weight is then a power of two, which any
// floating type holds exactly, so that the bound need not pay for rounding it.
void make_weights_exact(const Aim& aim, Random& random, Blueprint& blueprint) {
  const double density = std::sqrt(random.pick({0.5, 2.0}) / static_cast<double>(blueprint.qk_dim));
  const Recipe ones{.kind = Recipe::Kind::Sprinkled, .lo = 0, .hi = 0, .value = 1, .density = density};
  blueprint.recipes[Port::Q] = blueprint.recipes[Port::K] = ones;
  blueprint.recipes[Port::DescaleQ] = Recipe::fixed(1);
  blueprint.recipes[Port::DescaleV] = {.kind = Recipe::Kind::Values, .values = {1, 2, 0.5, 1, 4}};
  const auto found = blueprint.encodings.find(Port::K);
  const bool takes_any_descale = has_descale(blueprint, Port::K) &&
                                 (found == blueprint.encodings.end() || found->second.descale_type != DataType::E8M0);
  float& scale = blueprint.attributes.scale.emplace(aim.profile.scale.value_or(std::numbers::ln2_v<float>));
  if (takes_any_descale && !aim.profile.scale) scale = 0.125F;
  const double unit = takes_any_descale ? std::numbers::ln2 / scale : 1;
  blueprint.recipes[Port::DescaleK] = {.kind = Recipe::Kind::Values, .values = {unit, unit, 2 * unit}};
  // Nothing cancels, so that a gain shows; or one column for each key, so that a dropped key does.
  const int64_t first = std::max<int64_t>(blueprint.max_keys - random.between(1, blueprint.v_dim), 0);
  blueprint.recipes[Port::V] =
      random.chance(0.6) ? Recipe::uniform(1, 6) : Recipe{.kind = Recipe::Kind::Indicator, .first_row = first};
}

}  // namespace

void draw_encodings(const Aim& aim, Random& random, Blueprint& blueprint) {
  blueprint.encodings = aim.profile.encodings;
  const bool is_forward = !blueprint.features.has(Feature::Backward);
  if (blueprint.features.has(Feature::BlockDescale) && blueprint.encodings.empty() && is_forward) {
    draw_any_encodings(random, blueprint);
  }
  const bool may_fuse = blueprint.features.has(Feature::View) && !aim.profile.required.has(Feature::View);
  if (may_fuse && random.chance(0.5)) blueprint.sharing = Sharing::Fused;
}

void fit_inputs_to_encodings(const Aim& aim, Random& random, Blueprint& blueprint) {
  const bool is_exact = is_quantised(blueprint.type_of(Port::V)) && random.chance(0.35);
  if (is_exact) make_weights_exact(aim, random, blueprint);
  // A recipe for a latent V would overwrite the keys, which only a probe can afford.
  const bool is_latent = blueprint.features.has(Feature::View) && blueprint.sharing == Sharing::Latent;
  const bool is_probe = blueprint.recipes.contains(Port::Q) && blueprint.recipes[Port::Q] == Recipe::fixed(0);
  if (is_latent && !is_probe) blueprint.recipes.erase(Port::V);
  for (const Port operand : kOperands) {
    const DataType type = blueprint.type_of(operand);
    if (is_exact || !is_quantised(type) || !has_descale(blueprint, operand) || (is_latent && operand == Port::V))
      continue;
    if (!is_fp8(type) || random.chance(0.3)) fill_range(blueprint, operand);
  }
  if (is_latent) blueprint.recipes.erase(Port::DescaleV);
}

}  // namespace attest::generator
