#include "attest/fuzz/shrinker/shrinker.hpp"

#include <algorithm>

#include "attest/fuzz/shrinker/cuts.hpp"
#include "attest/reference/cases/blueprint_of.hpp"

namespace attest {
namespace {

class Shrinker {
 public:
  Shrinker(const Problem& failing, const std::function<bool(const Problem&)>& still_fails, int budget)
      : best_(blueprint_of(failing)), best_case_(failing.spec), still_fails_(still_fails), budget_(budget) {}

  Case run() {
    cut_everything();
    Case before;
    while (budget_ > 0 && before != best_case_) {
      before = best_case_;
      cut_batches_and_heads();
      attempt_each(input_cuts(best_));
      attempt_each(feature_cuts(best_));
      attempt_each(layout_cuts(best_));
      cut_lengths();
      cut_band();
      cut_head_sizes();
    }
    return best_case_;
  }

 private:
  bool attempt(const Cut& cut) {
    Blueprint candidate = best_;
    cut(candidate);
    Case spec = build_case(candidate);
    if (spec != best_case_) {
      if (budget_ <= 0 || std::ranges::find(tried_, spec) != tried_.end()) return false;
      const auto problem = resolve_if_valid(spec);
      if (!problem) return false;
      --budget_;
      tried_.push_back(spec);
      if (!still_fails_(*problem)) return false;
    }
    best_ = std::move(candidate);
    best_case_ = std::move(spec);
    return true;
  }

  void attempt_each(const std::vector<Cut>& cuts) {
    for (const Cut& cut : cuts) attempt(cut);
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
    attempt_each(band_cuts());
    cut_bound(&Attributes::left_bound, 1);
    cut_bound(&Attributes::right_bound, 0);
  }

  // A bound that just reaches the last row or key can shrink only together with that length.
  void cut_bound(std::optional<int64_t> Attributes::* side, int64_t floor) {
    for (const auto& [with_queries, with_keys] : {std::pair{0, 0}, {1, 1}, {1, 0}, {0, 1}}) {
      lower((best_.attributes.*side).value_or(0), floor, [&](Blueprint& b, int64_t bound) {
        const int64_t step = *(b.attributes.*side) - bound;
        b.attributes.*side = bound;
        b.max_queries = std::max<int64_t>(1, b.max_queries - with_queries * step);
        b.max_keys = std::max<int64_t>(1, b.max_keys - with_keys * step);
      });
    }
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
  const std::function<bool(const Problem&)>& still_fails_;
  int budget_;
};

}  // namespace

Case shrink(const Problem& failing, const std::function<bool(const Problem&)>& still_fails, int budget) {
  return Shrinker(failing, still_fails, budget).run();
}

}  // namespace attest
