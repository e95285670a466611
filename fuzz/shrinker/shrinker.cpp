#include "attest/fuzz/shrinker/shrinker.hpp"

#include <algorithm>
#include <cmath>

#include "attest/reference/problem.hpp"
#include "attest/reference/support/error.hpp"

namespace attest {
namespace {

bool is_valid(const Case& spec) {
  try {
    resolve(spec);
    return true;
  } catch (const InvalidGraph&) {
    return false;
  } catch (const Unsupported&) {
    return false;
  }
}

void keep_batches(Blueprint& blueprint, int64_t first, int64_t count) {
  for (auto [lengths, maximum] :
       {std::pair{&blueprint.queries, blueprint.max_queries}, {&blueprint.keys, blueprint.max_keys}}) {
    lengths->resize(blueprint.batches, maximum);
    *lengths = {lengths->begin() + first, lengths->begin() + first + count};
  }
  blueprint.batches = count;
}

// Moves the deprecated flags and the -1 spellings into plain bounds.
void spell_band_plainly(Attributes& attributes) {
  const Band band = band_of(attributes);
  attributes.causal_mask = attributes.causal_mask_bottom_right = false;
  attributes.left_bound = band.left;
  attributes.right_bound = band.right;
  attributes.diagonal_alignment = band.diagonal;
}

class Shrinker {
 public:
  Shrinker(Blueprint failing, const std::function<bool(const Case&)>& still_fails, int budget)
      : best_(std::move(failing)), best_case_(build_case(best_)), still_fails_(still_fails), budget_(budget) {}

  Blueprint run() {
    cut_everything();
    Case before;
    while (budget_ > 0 && before != best_case_) {
      before = best_case_;
      cut_batches_and_heads();
      cut_inputs();
      cut_features();
      cut_layouts();
      cut_lengths();
      cut_band();
      cut_head_sizes();
    }
    return best_;
  }

 private:
  using Edit = std::function<void(Blueprint&)>;

  bool attempt(const Edit& edit) {
    Blueprint candidate = best_;
    edit(candidate);
    Case spec = build_case(candidate);
    if (spec != best_case_) {
      if (budget_ <= 0 || std::find(tried_.begin(), tried_.end(), spec) != tried_.end() || !is_valid(spec))
        return false;
      --budget_;
      tried_.push_back(spec);
      if (!still_fails_(spec)) return false;
    }
    best_ = std::move(candidate);
    best_case_ = std::move(spec);
    return true;
  }

  // Lowers a number from `current` towards `floor` by bisection.
  void lower(int64_t current, int64_t floor, const std::function<void(Blueprint&, int64_t)>& set) {
    const auto works = [&](int64_t value) { return attempt([&](Blueprint& b) { set(b, value); }); };
    if (current <= floor || works(floor)) return;
    for (int64_t passing = floor; current - passing > 1 && budget_ > 0;) {
      const int64_t middle = passing + (current - passing) / 2;
      (works(middle) ? current : passing) = middle;
    }
  }

  // Most faults need little. One bold cut that works makes every later run cheap.
  void cut_everything() {
    const auto cap_lengths = [](Blueprint& b, int64_t length) {
      b.max_queries = std::min(b.max_queries, length);
      b.max_keys = std::min(b.max_keys, length);
    };
    attempt([&](Blueprint& b) {
      keep_batches(b, 0, 1);
      b.q_heads /= b.k_heads;
      b.k_heads = b.v_heads = 1;
      b.queries = b.keys = {};
      cap_lengths(b, 1);
    });
    for (const int64_t length : {2, 72, 320}) {
      if (attempt([&](Blueprint& b) { cap_lengths(b, length); })) return;
    }
  }

  void cut_batches_and_heads() {
    for (int64_t batch = 0; best_.batches > 1 && batch < best_.batches; ++batch) {
      attempt([&](Blueprint& b) { keep_batches(b, batch, 1); });
    }
    while (best_.batches > 1 && (attempt([](Blueprint& b) { keep_batches(b, 0, b.batches - 1); }) ||
                                 attempt([](Blueprint& b) { keep_batches(b, 1, b.batches - 1); }))) {
    }
    attempt([](Blueprint& b) { b.q_heads = b.k_heads = b.v_heads = 1; });
    attempt([](Blueprint& b) { b.v_heads = b.k_heads; });
    if (best_.k_heads != best_.v_heads) return;
    const int64_t group = best_.q_heads / best_.k_heads;
    lower(best_.k_heads, 1, [&](Blueprint& b, int64_t heads) {
      b.k_heads = b.v_heads = heads;
      b.q_heads = heads * group;
    });
    lower(group, 1, [](Blueprint& b, int64_t size) { b.q_heads = b.k_heads * size; });
  }

  void cut_inputs() {
    const auto usual_scale = [](Blueprint& b) { b.attributes.scale = 1 / std::sqrt(static_cast<float>(b.qk_dim)); };
    attempt([&](Blueprint& b) {
      b.recipes.clear();
      usual_scale(b);
    });
    attempt([](Blueprint& b) { b.recipes.clear(); });
    attempt(usual_scale);
    attempt([](Blueprint& b) {
      std::erase_if(b.recipes, [](const auto& entry) { return entry.first == Port::Q || entry.first == Port::K; });
    });
    for (const Port port : all_ports()) {
      if (best_.recipes.contains(port)) attempt([&](Blueprint& b) { b.recipes.erase(port); });
    }
  }

  void cut_features() {
    using enum Feature;
    // Features that only go together come first.
    for (const Features together :
         {Features::all().without({Backward}), Features{RaggedQ, RaggedKv, Padded, Paged, PackedTable},
          Features{RaggedQ, RaggedKv}, Features{Bias, BiasGradient}, Features{Sink, SinkGradient},
          Features{DropoutPhilox, RngDump}}) {
      attempt([&](Blueprint& b) {
        b.features = b.features.without(together);
        if (!b.features.has(DropoutPhilox)) b.attributes.dropout_probability.reset();
      });
    }
    for (const Feature feature : all_features()) {
      if (feature != Backward && best_.features.has(feature))
        attempt([&](Blueprint& b) { b.features.set(feature, false); });
    }
    attempt([](Blueprint& b) { b.attributes.alibi_mask = false; });
    attempt([](Blueprint& b) { b.attributes.softcap.reset(); });
    attempt([](Blueprint& b) { b.attributes.deterministic = false; });
    attempt([](Blueprint& b) { b.per_head_descale = false; });
  }

  void cut_layouts() {
    attempt([](Blueprint& b) { b.placement = {}; });
    attempt([](Blueprint& b) { b.placement.straddle = false; });
    attempt([](Blueprint& b) { b.placement.exact_alignment = false; });
    attempt([](Blueprint& b) { b.arrangements.clear(); });
    for (const Port port : all_ports()) {
      if (!best_.arrangements.contains(port) || attempt([&](Blueprint& b) { b.arrangements.erase(port); })) continue;
      attempt([&](Blueprint& b) { b.arrangements[port].alignment = Arrangement().alignment; });
      for (size_t axis = 0; axis < 4; ++axis) attempt([&](Blueprint& b) { b.arrangements[port].padding[axis] = 0; });
    }
    for (const auto side : {&Blueprint::q_packing, &Blueprint::kv_packing}) {
      attempt([&](Blueprint& b) { b.*side = {.with_lengths = (b.*side).with_lengths}; });
      attempt([&](Blueprint& b) { (b.*side).first_row = 0; });
      attempt([&](Blueprint& b) { (b.*side).gap = 0; });
      attempt([&](Blueprint& b) { (b.*side).shuffled = false; });
    }
    attempt([](Blueprint& b) { b.v_paging = b.k_paging = b.k_paging ? b.k_paging : b.v_paging; });
    attempt([](Blueprint& b) { b.shared_table = true; });
    attempt([](Blueprint& b) {
      for (auto* paging : {&b.k_paging, &b.v_paging}) {
        if (*paging) *paging = Paging{.page_size = (*paging)->page_size};
      }
    });
  }

  void cut_lengths() {
    attempt([](Blueprint& b) { b.queries.clear(); });
    attempt([](Blueprint& b) { b.keys.clear(); });
    // Together first, which keeps the diagonal where it is.
    const int64_t difference = best_.max_keys - best_.max_queries;
    lower(best_.max_queries, std::max<int64_t>(1, 1 - difference), [&](Blueprint& b, int64_t length) {
      b.max_queries = length;
      b.max_keys = length + difference;
    });
    lower(best_.max_queries, 1, [](Blueprint& b, int64_t length) { b.max_queries = length; });
    lower(best_.max_keys, 1, [](Blueprint& b, int64_t length) { b.max_keys = length; });
    // Not down to 0: an empty sequence is an edge of its own, which the failing case may not have had.
    for (const auto& [side, maximum] :
         {std::pair{&Blueprint::queries, best_.max_queries}, {&Blueprint::keys, best_.max_keys}}) {
      for (size_t batch = 0; batch < (best_.*side).size(); ++batch) {
        lower(std::min((best_.*side)[batch], maximum), 1,
              [&, side = side](Blueprint& b, int64_t length) { (b.*side)[batch] = length; });
      }
    }
  }

  void cut_band() {
    attempt([](Blueprint& b) { spell_band_plainly(b.attributes); });
    attempt([](Blueprint& b) { b.attributes.left_bound.reset(); });
    attempt([](Blueprint& b) { b.attributes.right_bound.reset(); });
    attempt([](Blueprint& b) { b.attributes.diagonal_alignment = Diagonal::TopLeft; });
    lower(best_.attributes.left_bound.value_or(0), 1,
          [](Blueprint& b, int64_t bound) { b.attributes.left_bound = bound; });
    lower(best_.attributes.right_bound.value_or(0), 0,
          [](Blueprint& b, int64_t bound) { b.attributes.right_bound = bound; });
  }

  void cut_head_sizes() {
    for (const int64_t size : {8, 16, 32, 64, 128}) {
      const auto cap = [&](Blueprint& b) {
        b.qk_dim = std::min(b.qk_dim, size);
        b.v_dim = std::min(b.v_dim, size);
      };
      if (attempt(cap)) return;
    }
  }

  Blueprint best_;
  Case best_case_;
  std::vector<Case> tried_;
  const std::function<bool(const Case&)>& still_fails_;
  int budget_;
};

}  // namespace

Blueprint shrink(Blueprint failing, const std::function<bool(const Case&)>& still_fails, int budget) {
  return Shrinker(std::move(failing), still_fails, budget).run();
}

}  // namespace attest
