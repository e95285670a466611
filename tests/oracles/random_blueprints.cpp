#include "oracles/random_blueprints.hpp"

#include <cmath>
#include <cstdlib>

namespace attest::test {
namespace {

using Kind = Recipe::Kind;

void draw_shape(Random& random, Sizes limits, Blueprint& plan) {
  plan.batches = random.pick({1, 1, 2, 3});
  const auto heads =
      random.pick<std::array<int64_t, 3>>({{1, 1, 1}, {1, 1, 1}, {2, 1, 1}, {3, 3, 3}, {4, 2, 1}, {6, 2, 3}});
  plan.q_heads = heads[0];
  plan.k_heads = heads[1];
  plan.v_heads = heads[2];
  plan.max_queries = random.between(1, limits.queries);
  plan.max_keys = random.between(1, random.chance(0.7) ? limits.keys : std::min<int64_t>(limits.keys, 20));
  plan.qk_dim = random.between(1, limits.dim);
  plan.v_dim = random.between(1, limits.dim);
  for (int64_t batch = 0; batch < plan.batches; ++batch) {
    plan.queries.push_back(random.chance(0.1) ? 0 : random.between(1, plan.max_queries));
    plan.keys.push_back(random.chance(0.1) ? 0 : random.between(1, plan.max_keys));
  }
}

void draw_band(Random& random, Blueprint& plan) {
  Attributes& band = plan.attributes;
  if (random.chance(0.15)) {
    band.alibi_mask = true;
    band.right_bound = 0;
  } else {
    if (random.chance(0.5)) band.diagonal_alignment = Diagonal::BottomRight;
    if (random.chance(0.3)) band.right_bound = random.pick<int64_t>({-1, 0, 0, 2, plan.max_keys / 2});
    if (random.chance(0.2)) (random.chance(0.5) ? band.causal_mask : band.causal_mask_bottom_right) = true;
  }
  if (random.chance(0.3)) band.left_bound = random.chance(0.1) ? -1 : random.between(1, plan.max_keys + 1);
}

void draw_layout(Random& random, Blueprint& plan) {
  using enum Port;
  for (const Port port : {Q, K, V, O, Stats, Bias, DO, DQ, DK, DV, DBias, DropoutMask}) {
    if (random.chance(0.5)) continue;
    Arrangement& arrangement = plan.arrangements[port];
    arrangement.order = static_cast<AxisOrder>(random.between(0, 4));
    if (random.chance(0.3)) arrangement.padding[random.between(0, 3)] = random.between(1, 3);
  }
  for (Packing* packing : {&plan.q_packing, &plan.kv_packing}) {
    *packing = {random.chance(0.6),   random.chance(0.5),   random.chance(0.5),
                random.between(0, 2), random.between(0, 2), random.chance(0.5)};
  }
  const auto paging = [&] { return Paging{random.between(1, 9), random.between(0, 2), random.between(0, 2), true}; };
  plan.k_paging = paging();
  plan.v_paging = random.chance(0.5) ? plan.k_paging : paging();
  if (random.chance(0.3)) (random.chance(0.5) ? plan.k_paging : plan.v_paging).reset();
}

void draw_features(Random& random, Blueprint& plan) {
  using enum Feature;
  const auto maybe = [&](Feature feature, double probability) {
    plan.features.set(feature, random.chance(probability));
    return plan.features.has(feature);
  };
  const bool backward = plan.features.has(Backward);
  maybe(Padded, 0.4);
  maybe(RaggedQ, 0.3);
  maybe(RaggedKv, 0.3);
  maybe(ScaleTensor, 0.2);
  plan.baked_scale = random.chance(0.5);
  if (maybe(Bias, 0.3) && backward) maybe(BiasGradient, 0.7);
  if (maybe(Sink, 0.25) && backward) maybe(SinkGradient, 0.7);
  for (bool& broadcast : plan.bias_broadcast) broadcast = random.chance(0.3);
  for (bool& broadcast : plan.dropout_broadcast) broadcast = random.chance(0.3);
  if (random.chance(0.2)) plan.attributes.softcap = random.pick({0.5F, 3.0F, 50.0F});
  if (!is_fp8(plan.type) && !maybe(DropoutMask, 0.15) && maybe(DropoutPhilox, 0.15)) maybe(RngDump, 0.5);
  if (backward) return;

  maybe(Stats, 0.7);
  maybe(MaxSumExp, 0.3);
  maybe(BlockMask, 0.15);
  if (maybe(Paged, 0.25)) maybe(PackedTable, 0.3);
  if (!is_fp8(plan.type)) return;
  for (const Feature feature : {Descale, ScaleS, ScaleO, Amax}) maybe(feature, 0.6);
  plan.per_head_descale = random.chance(0.5);
  if (random.chance(0.5)) plan.output_type = DataType::BFloat16;
}

// Scores get about this standard deviation.
void spread_scores(Blueprint& plan, double deviation) {
  plan.recipes[Port::Q] = plan.recipes[Port::K] = Recipe::bell(std::sqrt(deviation));
}

// Adds `lead` to the scores, as a function of the key.
void lead_scores(Blueprint& plan, const LeadColumn& lead) {
  const double query = std::abs(lead.base) > 1000 ? 400 : 4;
  const double unit = 1 / (query * *plan.attributes.scale);
  plan.recipes[Port::Q].lead = {.base = query};
  plan.recipes[Port::K].lead = {lead.base * unit, lead.slope * unit, lead.spike * unit, lead.spike_row};
}

Recipe cycle(Random& random) {
  Recipe recipe{.kind = Kind::Values};
  for (int64_t left = random.pick({3, 7, 31, 101}); left > 0; --left) recipe.values.push_back(2 * random.unit() - 1);
  return recipe;
}

void draw_hostile_scores(Random& random, Blueprint& plan) {
  const double level = 0.3 + random.unit();
  spread_scores(plan, random.pick({1e-3, 0.02, 0.3, 1.0, 1.0, 4.0, 30.0, 1000.0}));
  if (random.chance(0.4)) {
    plan.recipes[Port::K] = random.pick({Recipe::fixed(level), Recipe::fixed(0),
                                         Recipe{.kind = Kind::Alternating, .lo = level, .hi = level},
                                         Recipe{.kind = Kind::Sprinkled, .density = 0.97}, cycle(random)});
  }
  if (random.chance(0.2)) {
    plan.recipes[Port::Q] = random.pick({Recipe::fixed(0), Recipe::fixed(level), cycle(random),
                                         Recipe{.kind = Kind::Alternating, .lo = level, .hi = level}});
  }
  const double rise = random.pick({-40.0, 0.01, 1.0, 4.0, 20.0, 200.0}) / static_cast<double>(plan.max_keys);
  if (random.chance(0.5)) {
    lead_scores(
        plan, random.pick({LeadColumn{.base = random.pick({-50000.0, -200.0, 30.0, 3000.0})}, LeadColumn{.slope = rise},
                           LeadColumn{.spike = level * random.pick({1, 5, 12, 17, 100}),
                                      .spike_row = random.between(0, plan.max_keys - 1)}}));
  }
  for (const Port port : {Port::Bias, Port::Sink}) {
    plan.recipes[port] = random.pick({Recipe::bell(1), Recipe::bell(8), Recipe::fixed(level),
                                      Recipe{.kind = Kind::Sprinkled, .value = -5, .density = 0.9},
                                      Recipe{.kind = Kind::Sprinkled, .value = -10000, .density = 0.5},
                                      Recipe{.kind = Kind::Sprinkled, .value = -INFINITY, .density = 0.7}});
  }
}

Recipe hostile_values(Random& random, const Blueprint& plan, int64_t rows) {
  const double level = 0.3 + random.unit();
  Recipe values = random.pick({Recipe::bell(1), Recipe::bell(16), Recipe::uniform(0.5, 2), Recipe::fixed(level),
                               cycle(random), Recipe::bell(format_of(plan.type).smallest_normal()),
                               Recipe{.kind = Kind::Alternating, .lo = 0.97, .hi = 1},
                               Recipe{.kind = Kind::Sprinkled, .lo = 0.5, .density = 0.9},
                               Recipe{.kind = Kind::Indicator, .first_row = random.between(0, rows - 1)}});
  if (random.chance(0.2)) values.lead = {.base = -1, .slope = 2.0 / static_cast<double>(rows)};
  return values;
}

}  // namespace

Blueprint random_blueprint(Random& random, Direction direction, Sizes limits, DataType type) {
  Blueprint plan{.type = type, .seed = random.bits()};
  plan.features.set(Feature::Backward, direction == Direction::Backward);
  draw_shape(random, limits, plan);
  draw_band(random, plan);
  draw_features(random, plan);
  draw_layout(random, plan);
  if (random.chance(0.8)) plan.attributes.scale = random.pick({0.0F, -0.5F, 0.1F, 0.3F, 2.0F});
  if (random.chance(0.3)) plan.recipes[Port::Bias] = {.kind = Kind::Sprinkled, .value = -INFINITY, .density = 0.6};
  if (random.chance(0.3)) plan.recipes[Port::Sink] = {.kind = Kind::Sprinkled, .value = -INFINITY, .density = 0.5};
  return plan;
}

void add_inference_features(Random& random, Blueprint& blueprint) {
  using enum DataType;
  Features& features = blueprint.features;
  features.set(Feature::CuSeqLen, random.chance(0.4));
  if (random.chance(0.4)) {
    blueprint.attributes.left_bound = random.between(1, 4);
    blueprint.attributes.sink_size = random.between(1, 3);
  }
  if (random.chance(0.4)) {
    features.set(Feature::View);
    blueprint.sharing = random.pick({Sharing::Latent, Sharing::Fused});
    blueprint.v_heads = blueprint.k_heads;
    blueprint.v_dim = std::min(blueprint.v_dim, blueprint.qk_dim);
    blueprint.v_paging = blueprint.k_paging = blueprint.k_paging.value_or(Paging{3});
  }
  if (features.has(Feature::Backward) || random.chance(0.3)) return;
  const auto encoding = [&] {
    return Encoding{random.pick({Fp8E4M3, Fp8E5M2Fnuz, Int8, Fp6E2M3, Fp6E3M2, Fp4E2M1}), random.pick({Float, E8M0}),
                    random.pick({0, 1, 4}), random.pick({0, 1, 4})};
  };
  features.set(Feature::Descale);
  for (auto* paging : {&blueprint.k_paging, &blueprint.v_paging}) {
    if (*paging) (*paging)->page_size = ((*paging)->page_size + 3) / 4 * 4;
  }
  Encoding& query = blueprint.encodings[Port::Q] = encoding();
  query.type = blueprint.type;
  blueprint.encodings[Port::V] = blueprint.encodings[Port::K] = encoding();
  if (!features.has(Feature::View)) blueprint.encodings[Port::V] = encoding();
  for (const Port port : {Port::K, Port::V}) blueprint.recipes[port] = Recipe::uniform(-4, 4);
}

void make_hostile(Random& random, Blueprint& blueprint) {
  blueprint.attributes.scale = static_cast<float>(1 / std::sqrt(blueprint.qk_dim));
  draw_hostile_scores(random, blueprint);
  blueprint.recipes[Port::V] = hostile_values(random, blueprint, blueprint.max_keys);
  blueprint.recipes[Port::DO] = hostile_values(random, blueprint, blueprint.max_queries);
}

Blueprint plain_blueprint(Sizes sizes, Features features) {
  Blueprint plan{.features = features,
                 .max_queries = sizes.queries,
                 .max_keys = sizes.keys,
                 .qk_dim = sizes.dim,
                 .v_dim = sizes.dim};
  plan.attributes.scale = static_cast<float>(1 / std::sqrt(sizes.dim));
  for (const Port port : {Port::Q, Port::K, Port::V, Port::DO}) plan.recipes[port] = Recipe::bell(1);
  return plan;
}

Prepared::Prepared(const Case& spec) : problem(resolve(spec)), data(materialize(problem)) {
  if (problem.is_backward()) derive_forward_results(problem, data);
}

void Prepared::set(Port port, const Index4& at, double value, Rounding rounding) {
  const Layout& layout = problem.layout(port);
  write_bits(data.at(layout.uid), layout.type, layout.offset(at), encode(layout.type, value, rounding));
}

void Prepared::store(const Expected& expected) {
  for (const auto& output : expected.outputs) {
    const Layout& layout = problem.layout(output.first);
    output.second.for_each_row([&](int64_t position, int64_t batch, int64_t head, int64_t row) {
      write_row(layout, data.at(layout.uid), batch, head, row, output.second.row(position));
    });
  }
}

int case_count(int usual) {
  const char* factor = std::getenv("ATTEST_SOAK");
  return factor == nullptr ? usual : usual * std::stoi(factor);
}

}  // namespace attest::test
