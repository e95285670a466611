#include "attest/fuzz/triage/removal.hpp"

#include <algorithm>
#include <map>

#include "attest/fuzz/shrinker/cuts.hpp"
#include "attest/kernels/engine_failure.hpp"
#include "attest/reference/cases/blueprint_of.hpp"
#include "attest/reference/support/error.hpp"

namespace attest {
namespace {

using B = Blueprint&;
using Move = std::function<int64_t(int64_t)>;  // leaves alone a size that the term does not allow

// A size grows at most this much, so that a cure costs about as much as its case.
constexpr int64_t kMostGrowth = 512;
constexpr int kMostRepairs = 2;
constexpr int64_t kRoundHeadSize = 16;

// To the `skip`-th nearest size outside the term, above the given one or below.
Move move_out(const Term& term, int64_t direction, int skip) {
  return [=, &term](int64_t size) {
    int left = skip;
    for (int64_t other = size; term.allows(size) && other >= 0 && other <= size + kMostGrowth; other += direction) {
      if (other > 0 && !term.allows(other) && left-- == 0) return other;
    }
    return size;
  };
}

void move_lengths(std::vector<int64_t>& lengths, int64_t& maximum, const Move& move) {
  const bool reaches_maximum = std::ranges::count(lengths, maximum) > 0;
  std::ranges::transform(lengths, lengths.begin(), move);
  maximum = std::max(std::ranges::max(lengths), reaches_maximum ? 1 : maximum);
}

void move_maximum(std::vector<int64_t>& lengths, int64_t& maximum, const Move& move) {
  const int64_t moved = move(maximum);
  std::ranges::replace(lengths, maximum + 0, moved);
  maximum = moved;
}

void move_kv_heads(B b, const Move& move) {
  const int64_t group = b.q_heads / b.k_heads;
  b.k_heads = b.v_heads = move(b.k_heads);
  b.q_heads = group * b.k_heads;
}

void move_head_sizes(B b, const Move& move) {
  b.qk_dim = move(b.qk_dim);
  b.v_dim = move(b.v_dim);
}

void move_page_sizes(B b, const Move& move) {
  for (auto* paging : {&b.k_paging, &b.v_paging}) {
    if (*paging) (*paging)->page_size = move((*paging)->page_size);
  }
}

using Resize = void (*)(B, const Move&);

// Some kernels take only equal lengths or head sizes, so both are also moved together.
const std::multimap<std::string_view, Resize>& resizes() {
  const Resize queries = [](B b, const Move& move) { move_lengths(b.queries, b.max_queries, move); };
  const Resize keys = [](B b, const Move& move) { move_lengths(b.keys, b.max_keys, move); };
  const Resize both = [](B b, const Move& move) {
    move_lengths(b.queries, b.max_queries, move);
    move_lengths(b.keys, b.max_keys, move);
  };
  static const std::multimap<std::string_view, Resize> kResizes{
      {"queries", queries},
      {"queries", both},
      {"keys", keys},
      {"keys", both},
      {"Sq", [](B b, const Move& move) { move_maximum(b.queries, b.max_queries, move); }},
      {"Sq", both},
      {"Skv", [](B b, const Move& move) { move_maximum(b.keys, b.max_keys, move); }},
      {"Skv", both},
      {"Dqk", move_head_sizes},
      {"Dv", move_head_sizes},
      {"B", [](B b, const Move& move) { keep_batches(b, 0, std::min(move(b.batches), b.batches)); }},
      {"Hk", move_kv_heads},
      {"Hq", [](B b, const Move& move) { b.q_heads = move(b.q_heads); }},
      {"Hq", [](B b, const Move& move) { b.q_heads = b.k_heads = b.v_heads = move(b.q_heads); }},
      {"group", [](B b, const Move& move) { b.q_heads = b.k_heads * move(b.q_heads / b.k_heads); }},
      {"page_size", move_page_sizes},
      {"left_bound",
       [](B b, const Move& move) { b.attributes.left_bound = move(b.attributes.left_bound.value_or(-1)); }},
  };
  return kResizes;
}

// A larger size comes first, since it leaves more of the kernel under test.
std::vector<Cut> resizing_cuts(const Term& term) {
  // Kernels take only some group and head sizes.
  const int tries = term.facet_key() == "group" || term.facet_key().starts_with('D') ? 32 : 1;
  std::vector<Cut> cuts;
  if (term.facet_key().starts_with(kOptionPrefix)) {
    return {[name = std::string(term.facet_key().substr(kOptionPrefix.size()))](B b) { b.options.erase(name); }};
  }
  const auto [first, last] = resizes().equal_range(term.facet_key());
  for (const int64_t direction : {1, -1}) {
    for (int skip = 0; skip < tries; ++skip) {
      for (auto entry = first; entry != last; ++entry) {
        cuts.emplace_back([resize = entry->second, move = move_out(term, direction, skip)](B b) { resize(b, move); });
      }
    }
  }
  return cuts;
}

// Every row gets a key, by more keys or by fewer queries.
std::vector<Cut> filling_cuts() {
  const auto for_each_sequence = [](void (*edit)(int64_t&, int64_t&)) {
    return [=](B b) {
      for (int64_t batch = 0; batch < b.batches; ++batch) edit(b.queries[batch], b.keys[batch]);
      b.max_keys = std::max(b.max_keys, std::ranges::max(b.keys));
    };
  };
  return {for_each_sequence([](int64_t& queries, int64_t& keys) { keys = queries > 0 && keys == 0 ? 1 : keys; }),
          for_each_sequence([](int64_t& queries, int64_t& keys) { keys = std::max(keys, queries); })};
}

// Statistics keep their order, which is all that most kernels take.
Cut packing_in(AxisOrder order) {
  return [=](B b) {
    using enum Port;
    for (const Port port : {Q, K, V, O, DO, DQ, DK, DV}) b.arrangements[port] = {order};
    if (b.sharing == Sharing::Fused) b.features.set(Feature::View, false);
  };
}

// From the smallest change to the largest.
std::vector<Cut> general_cuts(const Blueprint& blueprint) {
  std::vector<Cut> cuts;
  const auto add = [&](const std::vector<Cut>& more) { cuts.insert(cuts.end(), more.rbegin(), more.rend()); };
  add(layout_cuts(blueprint));
  cuts.push_back(packing_in(AxisOrder::BHSD));
  cuts.push_back(packing_in(AxisOrder::BSHD));
  cuts.emplace_back([](B b) { b.q_packing.wide_offsets = b.kv_packing.wide_offsets = true; });
  add(input_cuts(blueprint));
  cuts.emplace_back([](B b) { b.recipes[Port::DescaleQ] = b.recipes[Port::DescaleK] = Recipe::fixed(1); });
  cuts.emplace_back([](B b) { b.bias_type = b.type; });
  cuts.emplace_back([](B b) { b.queries.assign(b.batches, b.max_queries); });
  add(feature_cuts(blueprint));
  for (const Cut& cut : filling_cuts()) cuts.push_back(cut);
  cuts.emplace_back([](B b) {
    b.queries.assign(b.batches, b.max_queries);
    b.keys.assign(b.batches, b.max_keys);
  });
  cuts.emplace_back([](B b) {
    b.max_keys = b.max_queries = std::min(b.max_keys, b.max_queries);
    b.keys = b.queries;
  });
  cuts.emplace_back([](B b) { b.keys.assign(b.batches, ++b.max_keys); });
  cuts.emplace_back([](B b) { b.attributes.diagonal_alignment = Diagonal::BottomRight; });
  add(band_cuts());
  cuts.emplace_back([](B b) { b.v_heads = b.k_heads; });
  cuts.emplace_back([](B b) { b.q_heads = b.v_heads = b.k_heads; });
  for (const DataType type : {DataType::BFloat16, DataType::Half}) {
    cuts.emplace_back([=](B b) {
      b.features = b.features.without({Feature::Descale, Feature::ScaleS, Feature::ScaleO, Feature::Amax});
      b.output_type.reset();
      b.encodings.clear();
      b.type = type;
    });
  }
  // Packed rows are as little aligned as they are long.
  cuts.emplace_back([](B b) {
    b.arrangements.clear();
    move_head_sizes(b, [](int64_t size) { return (size + kRoundHeadSize - 1) / kRoundHeadSize * kRoundHeadSize; });
  });
  cuts.emplace_back([](B b) { b.options.clear(); });
  cuts.emplace_back([](B b) { keep_batches(b, 0, 1); });
  cuts.emplace_back([](B b) { b.q_heads = b.k_heads = b.v_heads = 1; });
  return cuts;
}

// An edit can bring to light what a kernel does not take, such as a gap before a sequence that had no rows, or a
// bound that hid no key.
std::vector<Cut> repairs_for(const Blueprint& blueprint) {
  std::vector<Cut> repairs = layout_cuts(blueprint);
  std::vector<Cut> bands = band_cuts();
  std::ranges::reverse(repairs);
  std::ranges::reverse(bands);
  bands.emplace_back([plainly = bands.front()](B b) {
    plainly(b);
    b.attributes.left_bound.reset();
    b.attributes.right_bound = 0;
    b.attributes.diagonal_alignment = Diagonal::BottomRight;
  });
  for (const Cut& band : bands) {
    repairs.push_back(band);
    repairs.emplace_back([band](B b) {
      band(b);
      packing_in(AxisOrder::BSHD)(b);
      b.q_packing = {.with_lengths = b.q_packing.with_lengths};
    });
  }
  return repairs;
}

std::optional<Problem> repaired_to_fit(const Blueprint& blueprint, const Term& term, const std::string& arch,
                                       const Admission& admits) {
  for (const Cut& repair : repairs_for(blueprint)) {
    Blueprint candidate = blueprint;
    repair(candidate);
    auto repaired = candidate == blueprint ? std::nullopt : resolve_if_valid(build_case(candidate));
    if (repaired && term.matches(*repaired, arch) == 0 && admits(*repaired)) return repaired;
  }
  return std::nullopt;
}

// Applies each cut that leaves fewer tensors or sequences that meet the term. A cut that changes the kernel may be
// made good by a later one, as when a kernel wants equal strides; if `strictly`, it is passed over instead.
std::optional<Problem> apply_cuts(const std::vector<Cut>& cuts, const Term& term, const Problem& problem,
                                  const std::string& arch, const Admission& admits, bool strictly) {
  Blueprint best = blueprint_of(problem);
  int64_t left = term.matches(problem, arch);
  int repairs = strictly ? 0 : kMostRepairs;
  for (const Cut& cut : cuts) {
    Blueprint candidate = best;
    cut(candidate);
    auto changed = candidate == best ? std::nullopt : resolve_if_valid(build_case(candidate));
    const int64_t matches = changed ? term.matches(*changed, arch) : left;
    if (matches == 0) {
      if (admits(*changed)) return changed;
      if (repairs-- <= 0) continue;
      if (auto repaired = repaired_to_fit(blueprint_of(*changed), term, arch, admits)) return repaired;
    } else if (matches < left && (!strictly || admits(*changed))) {
      best = std::move(candidate);
      left = matches;
    }
  }
  return std::nullopt;
}

// A new size can make the graph invalid, as when rows that alias had all been empty.
std::optional<Problem> resize_and_repair(const Term& term, const Problem& problem, const std::string& arch,
                                         const Admission& admits) {
  const Blueprint blueprint = blueprint_of(problem);
  for (const Cut& cut : resizing_cuts(term)) {
    Blueprint candidate = blueprint;
    cut(candidate);
    if (!resolve_if_valid(build_case(candidate))) return repaired_to_fit(candidate, term, arch, admits);
  }
  return std::nullopt;
}

}  // namespace

std::optional<Problem> without(const Condition& condition, const Problem& problem, const std::string& arch,
                               const Admission& admits) {
  for (const Term& term : condition) {
    std::vector<Cut> cuts = resizing_cuts(term);
    for (Cut& cut : general_cuts(blueprint_of(problem))) cuts.push_back(std::move(cut));
    for (const bool strictly : {true, false}) {
      if (auto changed = apply_cuts(cuts, term, problem, arch, admits, strictly)) return changed;
    }
  }
  for (const Term& term : condition) {
    if (auto changed = resize_and_repair(term, problem, arch, admits)) return changed;
  }
  return std::nullopt;
}

Admission keeping_kernels(const Engine& engine, std::vector<RoutedKernel> kernels) {
  return [&engine, kernels = std::move(kernels)](const Problem& problem) {
    try {
      const Routing routing = engine.route(problem);
      const auto* route = std::get_if<Route>(&routing);
      return route != nullptr && (kernels.empty() || std::ranges::equal(route->kernels, kernels, {},
                                                                        &RoutedKernel::name, &RoutedKernel::name));
    } catch (const EngineFailure&) {
      return kernels.empty();
    } catch (const Unsupported&) {
      return false;
    }
  };
}

}  // namespace attest
