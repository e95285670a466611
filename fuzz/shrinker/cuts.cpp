#include "attest/fuzz/shrinker/cuts.hpp"

#include <cmath>

#include "attest/reference/support/error.hpp"

namespace attest {
namespace {

using B = Blueprint&;

// Moves the deprecated flags and the -1 spellings into plain bounds.
void spell_band_plainly(Attributes& attributes) {
  const Band band = band_of(attributes);
  attributes.causal_mask = attributes.causal_mask_bottom_right = false;
  attributes.left_bound = band.left;
  attributes.right_bound = band.right;
  attributes.diagonal_alignment = band.diagonal;
}

void add_port_cuts(Port port, std::vector<Cut>& cuts) {
  cuts.emplace_back([=](B b) { b.arrangements.erase(port); });
  const auto add = [&](const std::function<void(Arrangement&)>& edit) {
    cuts.emplace_back([=](B b) {
      if (b.arrangements.contains(port)) edit(b.arrangements[port]);
    });
  };
  add([](Arrangement& a) { a.padding = {}; });
  add([](Arrangement& a) { a.alignment = Arrangement().alignment; });
  for (size_t axis = 0; axis < 4; ++axis) add([=](Arrangement& a) { a.padding[axis] = 0; });
}

void add_packing_cuts(Packing Blueprint::* side, std::vector<Cut>& cuts) {
  cuts.emplace_back([=](B b) { (b.*side).with_lengths = true; });
  cuts.emplace_back([=](B b) { b.*side = {.with_lengths = (b.*side).with_lengths}; });
  cuts.emplace_back([=](B b) {
    (b.*side).shuffled = false;
    (b.*side).order.clear();
  });
  cuts.emplace_back([=](B b) {
    (b.*side).gap = 0;
    (b.*side).gaps.clear();
  });
  cuts.emplace_back([=](B b) { (b.*side).first_row = 0; });
  cuts.emplace_back([=](B b) { (b.*side).spare_rows = 0; });
}

void add_paging_cuts(std::vector<Cut>& cuts) {
  const auto add = [&](const std::function<void(Paging&)>& edit) {
    cuts.emplace_back([=](B b) {
      for (auto* paging : {&b.k_paging, &b.v_paging}) {
        if (*paging) edit(**paging);
      }
    });
  };
  cuts.emplace_back([](B b) { b.v_paging = b.k_paging = b.k_paging ? b.k_paging : b.v_paging; });
  cuts.emplace_back([](B b) {
    if (b.k_paging && b.v_paging && b.k_paging->page_size == b.v_paging->page_size) b.v_paging = b.k_paging;
    b.shared_table = true;
  });
  add([](Paging& paging) { paging = {.page_size = paging.page_size}; });
  add([](Paging& paging) { paging.first_page = 0; });
}

}  // namespace

std::vector<Cut> input_cuts(const Blueprint& blueprint) {
  const auto erase_scores = [](B b) {
    for (const Port port : {Port::Q, Port::K, Port::DescaleQ, Port::DescaleK}) b.recipes.erase(port);
  };
  std::vector<Cut> cuts{[](B b) {
                          b.recipes.clear();
                          use_usual_scale(b);
                        },
                        [](B b) { b.recipes.clear(); },
                        [=](B b) {
                          erase_scores(b);
                          use_usual_scale(b);
                        },
                        use_usual_scale, erase_scores};
  for (const auto& entry : blueprint.recipes) cuts.emplace_back([port = entry.first](B b) { b.recipes.erase(port); });
  return cuts;
}

std::vector<Cut> feature_cuts(const Blueprint& blueprint) {
  using enum Feature;
  // Features that only go together come first.
  std::vector<Features> sets{Features::all().without({Backward}),
                             {RaggedQ, RaggedKv, Padded, Paged, PackedTable},
                             {RaggedQ, RaggedKv},
                             {Paged, PackedTable},
                             {Bias, BiasGradient},
                             {Sink, SinkGradient},
                             {DropoutPhilox, RngDump}};
  for (const Feature feature : all_features()) {
    if (feature != Backward && blueprint.features.has(feature)) sets.push_back({feature});
  }
  std::vector<Cut> cuts;
  cuts.reserve(sets.size());
  for (const Features set : sets) {
    cuts.emplace_back([=](B b) {
      b.features = b.features.without(set);
      if (!b.features.has(DropoutPhilox)) b.attributes.dropout_probability.reset();
    });
  }
  cuts.emplace_back([](B b) { b.attributes.alibi_mask = false; });
  cuts.emplace_back([](B b) { b.attributes.softcap.reset(); });
  cuts.emplace_back([](B b) { b.attributes.deterministic = false; });
  cuts.emplace_back([](B b) { b.attributes.sink_size.reset(); });
  cuts.emplace_back([](B b) {
    b.encodings.clear();
    // Such a Q comes only with an encoding.
    if (is_quantised(b.type) && !is_fp8(b.type)) b.type = DataType::Fp8E4M3;
  });
  cuts.emplace_back([](B b) {
    for (auto& [port, encoding] : b.encodings)
      encoding = {encoding.type, encoding.descale_type ? std::optional(DataType::Float) : std::nullopt};
  });
  cuts.emplace_back([](B b) { b.per_head_descale = false; });
  cuts.emplace_back([](B b) { b.bias_broadcast = {}; });
  cuts.emplace_back([](B b) { b.bias_type = DataType::Float; });
  cuts.emplace_back([](B b) { b.sink_type = DataType::Float; });
  return cuts;
}

std::vector<Cut> layout_cuts(const Blueprint& blueprint) {
  std::vector<Cut> cuts{[](B b) { b.arrangements.clear(); }};
  for (const auto& entry : blueprint.arrangements) add_port_cuts(entry.first, cuts);
  add_packing_cuts(&Blueprint::q_packing, cuts);
  add_packing_cuts(&Blueprint::kv_packing, cuts);
  add_paging_cuts(cuts);
  cuts.emplace_back([](B b) { b.placement = {}; });
  cuts.emplace_back([](B b) { b.placement.exact_alignment = false; });
  cuts.emplace_back([](B b) { b.placement.straddle = false; });
  return cuts;
}

std::vector<Cut> band_cuts() {
  const auto plainly = [](void (*edit)(Attributes&)) {
    return [=](B b) {
      spell_band_plainly(b.attributes);
      edit(b.attributes);
      if (!b.attributes.right_bound) b.attributes.alibi_mask = false;  // it needs a causal band
    };
  };
  return {plainly([](Attributes& a) { a.right_bound = a.left_bound = std::nullopt; }),
          plainly([](Attributes& a) { a.right_bound.reset(); }), plainly([](Attributes& a) { a.left_bound.reset(); }),
          plainly([](Attributes& a) { a.diagonal_alignment = Diagonal::TopLeft; }), plainly([](Attributes&) {})};
}

void keep_batches(Blueprint& blueprint, int64_t first, int64_t count) {
  for (auto [lengths, maximum] :
       {std::pair{&blueprint.queries, blueprint.max_queries}, {&blueprint.keys, blueprint.max_keys}}) {
    lengths->resize(blueprint.batches, maximum);
    *lengths = {lengths->begin() + first, lengths->begin() + first + count};
  }
  blueprint.batches = count;
}

void use_usual_scale(Blueprint& blueprint) {
  blueprint.attributes.scale = static_cast<float>(1 / std::sqrt(static_cast<double>(blueprint.qk_dim)));
}

std::optional<Problem> resolve_if_valid(Case spec) {
  try {
    return resolve(std::move(spec));
  } catch (const InvalidGraph&) {
    return std::nullopt;
  } catch (const Unsupported&) {
    return std::nullopt;
  }
}

}  // namespace attest
