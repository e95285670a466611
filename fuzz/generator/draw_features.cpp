// Which features a graph uses, and the band.
#include <algorithm>

#include "attest/fuzz/generator/draws.hpp"

namespace attest::generator {
namespace {

constexpr Features kDrawnWithEncodings{Feature::BlockDescale, Feature::View, Feature::FirstKeys, Feature::CuSeqLen};

// Structural features are common, because most faults need them. The others are rare enough that many graphs have
// none, and a fault in a plain path is not hidden behind one.
double usual_share(Feature feature) {
  using enum Feature;
  switch (feature) {
    case Stats:
    case BottomRight:
      return 0.65;
    case Causal:
    case Gqa:
    case BiasGradient:
    case SinkGradient:
      return 0.5;
    case Backward:
    case Padded:
    case RaggedQ:
    case RaggedKv:
    case Window:
    case Descale:
      return 0.35;
    case Paged:
    case RightBound:
    case PackedTable:
    case RngDump:
      return 0.25;
    case UnequalKvHeads:
    case MaxSumExp:
    case ScaleTensor:
    case Deterministic:
    case Sink:
      return 0.15;
    default:
      return 0.08;
  }
}

// Drops the optional one of two features that cannot go together.
void reconcile(Features required, bool fp8, Features& features) {
  using enum Feature;
  const auto exclude = [&](Feature kept, std::initializer_list<Feature> others) {
    for (const Feature other : others) {
      if (features.has(kept) && features.has(other)) features.set(required.has(other) ? kept : other, false);
    }
  };
  const auto need = [&](Feature feature, Feature companion) {
    if (required.has(feature)) features.set(companion);
    if (!features.has(companion)) features.set(feature, false);
  };
  features = features.without(fp8 ? Features{Backward, DropoutMask, DropoutPhilox}.without(required)
                                  : Features{Descale, ScaleS, ScaleO, Amax}.without(required));
  exclude(Backward, {Paged, BlockMask, MaxSumExp, Descale, ScaleS, ScaleO, Amax});
  exclude(Paged, {RaggedKv});
  exclude(DropoutPhilox, {DropoutMask});
  exclude(Alibi, {BottomRight, RightBound});
  exclude(Causal, {RightBound});
  if (features.has(Alibi)) features.set(Causal);
  need(PackedTable, Paged);
  need(RngDump, DropoutPhilox);
  need(UnequalKvHeads, Gqa);
  need(BiasGradient, Backward);
  need(BiasGradient, Bias);
  need(SinkGradient, Backward);
  need(SinkGradient, Sink);
}

int64_t draw_bound(Random& random, int64_t tile, int64_t length) {
  const double choice = random.unit();
  if (choice < 0.25) return random.between(1, 8);
  if (choice < 0.55) return near_edge(random, tile, 1, std::max<int64_t>(length / tile, 1));
  if (choice < 0.85) return random.between(1, length);
  if (choice < 0.97) return std::max<int64_t>(length + random.between(-1, 2), 1);
  return random.pick<int64_t>({100 * length, INT32_MAX, int64_t{1} << 32});
}

}  // namespace

void draw_features(const Aim& aim, Random& random, Blueprint& blueprint) {
  const KernelProfile& profile = aim.profile;
  blueprint.type = random.pick(profile.types);
  if (!profile.output_types.empty()) blueprint.output_type = random.pick(profile.output_types);
  std::tie(blueprint.qk_dim, blueprint.v_dim) = random.pick(profile.head_sizes);

  Features features = profile.required;
  for (const Feature feature : all_features()) {
    if (kDrawnWithEncodings.has(feature)) continue;
    if (random.chance(usual_share(feature)) && profile.optional.has(feature)) features.set(feature);
  }
  // Real graphs are mostly ragged on both sides or on neither.
  if (profile.optional.has(Feature::RaggedKv) && !profile.required.has(Feature::RaggedKv) && random.chance(0.7)) {
    features.set(Feature::RaggedKv, features.has(Feature::RaggedQ));
  }
  reconcile(profile.required, is_quantised(blueprint.type), features);
  blueprint.features = features;

  Attributes& attributes = blueprint.attributes;
  attributes.padding_mask = random.chance(0.7);
  attributes.alibi_mask = features.has(Feature::Alibi);
  attributes.deterministic = features.has(Feature::Deterministic);
  if (features.has(Feature::Softcap)) attributes.softcap = random.pick({0.5F, 3.0F, 30.0F, 50.0F});
  if (features.has(Feature::DropoutPhilox)) attributes.dropout_probability = random.pick({0.1F, 0.25F, 0.5F, 0.9F});

  const bool has_narrow_type = size_of(blueprint.type) == 2;
  if (has_narrow_type && random.chance(0.5)) blueprint.bias_type = blueprint.type;
  if (has_narrow_type && random.chance(0.3)) blueprint.sink_type = blueprint.type;
  blueprint.bias_broadcast = {random.chance(0.5), random.chance(0.5), random.chance(0.2), random.chance(0.05)};
  blueprint.dropout_broadcast = {random.chance(0.3), random.chance(0.3)};
  blueprint.baked_scale = random.chance(0.5);
  blueprint.per_head_descale = random.chance(0.5);
  for (const Feature feature : all_features()) {
    const bool is_drawn = kDrawnWithEncodings.has(feature) && profile.optional.has(feature) && random.chance(0.2);
    if (is_drawn) blueprint.features.set(feature);
  }
  if (blueprint.features.has(Feature::FirstKeys)) blueprint.features.set(Feature::Window);
  draw_encodings(aim, random, blueprint);
}

void draw_band(const Aim& aim, Random& random, Blueprint& blueprint) {
  const Features features = blueprint.features;
  Attributes& attributes = blueprint.attributes;
  const int64_t tile = aim.profile.key_tile;
  if (features.has(Feature::Window)) {
    attributes.left_bound = aim.pinned(kLeftBound, draw_bound(random, tile, blueprint.max_keys));
  }
  if (features.has(Feature::RightBound)) {
    attributes.right_bound = aim.pinned(kRightBound, draw_bound(random, tile, blueprint.max_keys));
  }
  if (features.has(Feature::Causal)) attributes.right_bound = 0;
  const bool bottom_right = features.has(Feature::BottomRight);
  if (bottom_right) attributes.diagonal_alignment = Diagonal::BottomRight;

  // The same band in its other spellings (rules 4 and 5).
  if (attributes.right_bound && random.chance(0.2)) {
    if (bottom_right && random.chance(0.6)) {
      attributes.causal_mask_bottom_right = true;
      attributes.diagonal_alignment = random.pick({Diagonal::TopLeft, Diagonal::BottomRight});
    } else {
      attributes.causal_mask = true;
    }
    if (attributes.right_bound == 0 && random.chance(0.7)) attributes.right_bound.reset();
  }
  if (random.chance(0.3)) {
    attributes.left_bound = attributes.left_bound.value_or(-1);
    attributes.right_bound = attributes.right_bound.value_or(-1);
  }
  if (features.has(Feature::FirstKeys)) {
    attributes.sink_size = random.chance(0.6) ? random.between(1, 8) : draw_bound(random, tile, blueprint.max_keys);
  }
}

void stray(const Aim& aim, Random& random, Blueprint& blueprint) {
  Attributes& attributes = blueprint.attributes;
  if (aim.profile.query_limit > 0 && random.chance(0.25)) {
    blueprint.max_queries = aim.profile.query_limit + random.between(1, 4);
    blueprint.queries.clear();
    return;
  }
  switch (random.between(0, 6)) {
    case 0:
      blueprint.qk_dim = std::max<int64_t>(blueprint.qk_dim + random.pick({-64, -8, -1, 8, 64}), 1);
      if (random.chance(0.5)) blueprint.v_dim = blueprint.qk_dim;
      break;
    case 1:
      blueprint.type = random.pick({DataType::BFloat16, DataType::Half, DataType::Float});
      if (random.chance(0.7)) blueprint.output_type.reset();
      break;
    case 2:
      blueprint.q_heads = blueprint.k_heads * blueprint.v_heads * random.pick({1, 3, 5, 7});
      break;
    case 3:
      (random.chance(0.5) ? attributes.left_bound : attributes.right_bound) =
          draw_bound(random, aim.profile.key_tile, blueprint.max_keys);
      break;
    case 4:
      attributes.diagonal_alignment = random.pick({Diagonal::TopLeft, Diagonal::BottomRight});
      if (random.chance(0.3)) attributes.softcap = 30.0F;
      break;
    case 5:
      blueprint.arrangements[random.pick(token_ports(blueprint))] = {
          .order = random.pick({AxisOrder::BSHD, AxisOrder::SBHD, AxisOrder::BHDS}),
          .padding = {0, 0, random.between(0, 3), random.between(0, 1)},
          .alignment = random.pick({4, 8, 16})};
      blueprint.placement.exact_alignment = true;
      break;
    default: {
      const Feature feature = all_features()[random.bits() % all_features().size()];
      blueprint.features.set(feature, !blueprint.features.has(feature));
    }
  }
}

}  // namespace attest::generator
