#include "attest/fuzz/routing/gate/witnesses.hpp"

#include <algorithm>

#include "attest/fuzz/shrinker/shrinker.hpp"
#include "attest/fuzz/triage/edges.hpp"
#include "attest/fuzz/triage/removal.hpp"
#include "attest/oracles/probes/mask_probe.hpp"
#include "attest/reference/diagonals.hpp"
#include "attest/reference/support/arithmetic.hpp"

namespace attest::routing {
namespace {

constexpr int kShrinkRuns = 60;
constexpr int kSampledShrinkRuns = 8;
constexpr double kBytesOfARun = 0x1p22;  // larger tensors count as several
constexpr int64_t kUsualKeyTile = 64;

// The first keys (backward: queries) of slices that cover the sequence, or are spread evenly over it.
std::vector<int64_t> probe_starts(const Problem& problem, int64_t most) {
  const int64_t length = problem.is_backward() ? problem.max_queries : problem.max_keys;
  const int64_t last = std::max<int64_t>(length - problem.v_dim, 0);
  const int64_t count = std::min(divide_up(length, problem.v_dim), most);
  std::vector<int64_t> starts(count);
  for (int64_t slice = 0; slice < count; ++slice) starts[slice] = last - last * slice / std::max<int64_t>(count - 1, 1);
  return starts;
}

Admission keeping_routes(const Sides& sides, const Answers& answers) {
  return [&](const Problem& problem) {
    const Answers now = sides.ask_both(problem);
    return now.base.summary() == answers.base.summary() && now.head.summary() == answers.head.summary() &&
           now.change() == answers.change();
  };
}

// Takes away one edge after another, the likeliest trigger first.
std::optional<Witness> look_nearby(Sides& sides, const Answers& answers, Problem problem, const Scrutiny& scrutiny) {
  const Admission admits = keeping_routes(sides, answers);
  for (const Edge& edge : edges_of(problem, kUsualKeyTile)) {
    const Condition condition{edge.steps.front()};
    auto changed = holds(condition, problem, "") ? without(condition, problem, "", admits) : std::nullopt;
    if (!changed) continue;
    problem = *std::move(changed);
    Witness witness = sides.compare(problem, sides.ask_both(problem), scrutiny);
    if (witness.ruling != Ruling::Unverified) return witness;
  }
  return std::nullopt;
}

}  // namespace

bool outweighs(const Witness& second, const Witness& first) {
  const auto weight = [](Ruling ruling) { return ruling == Ruling::Unverified ? 1 : 2 * static_cast<int>(ruling); };
  return weight(second.ruling) > weight(first.ruling);
}

Witness examine(Sides& sides, const Answers& answers, const Problem& request, int probes) {
  const Change change = answers.change();
  // Two builds interleave their waves differently, so their races are compared over a whole campaign.
  const Scrutiny scrutiny{.sanitize = change != Change::BinaryChanged && change != Change::Lost, .explain = false};
  Witness witness = sides.compare(request, answers, scrutiny);
  const Ruling last_word = change == Change::Lost ? Ruling::Fix : Ruling::Regression;
  if (change == Change::EngineFailed || !sides.can_ask()) return witness;
  // One key too many among a thousand stays within the bound of seeded inputs.
  for (const int64_t first : probe_starts(request, witness.sampled ? std::min(probes, 1) : probes)) {
    if (witness.ruling == last_word) break;
    Witness probed = sides.compare(resolve(as_mask_probe(request.spec, first)), answers, {.explain = false});
    if (change == Change::Lost ? probed.ruling == last_word : outweighs(probed, witness)) witness = std::move(probed);
  }
  if (witness.ruling != Ruling::Unverified || !witness.obscured || witness.sampled) return witness;
  auto nearby = look_nearby(sides, answers, request, scrutiny);
  // The request itself is wrong on both sides, however right its neighbour is.
  if (nearby && nearby->ruling == Ruling::Verified) witness.ruling = Ruling::StillWrong;
  return nearby && nearby->ruling != Ruling::Verified ? *std::move(nearby) : witness;
}

Witness minimise(Sides& sides, const Witness& witness, const Condition& condition) {
  if (!sides.can_ask() || !witness.spec || witness.ruling == Ruling::Unverified) return witness;
  const Problem start = resolve(*witness.spec);
  const Answers answers = sides.ask_both(start);
  if (answers.change() == Change::EngineFailed) return witness;

  // Where nobody is wrong, a smaller case is still evidence only if its mask is no simpler.
  const bool all_right = witness.base.standing != Standing::Wrong && witness.head.standing != Standing::Wrong;
  const auto is_alike = [&](const Witness& other) {
    return other.ruling == witness.ruling && (witness.added.empty() || is_among(witness.added.front(), other.added));
  };
  Scrutiny scrutiny{.explain = false};
  if (!is_alike(sides.compare(start, answers, scrutiny))) scrutiny = {true, Scrutiny::full().schedules, false};
  const Admission admits = keeping_routes(sides, answers);
  double runs_left = witness.sampled ? kSampledShrinkRuns : kShrinkRuns;
  const Problem smallest = resolve(shrink(start, [&](const Problem& problem) {
    if (runs_left <= 0 || !holds(condition, problem, sides.arch())) return false;
    if ((all_right && mask_traits(problem) != mask_traits(start)) || !admits(problem)) return false;
    runs_left -= witness.sampled ? 1 : 1 + footprint(problem) / kBytesOfARun;
    return is_alike(sides.compare(problem, sides.ask_both(problem), scrutiny));
  }));
  scrutiny.explain = true;
  Witness explained = sides.compare(smallest, sides.ask_both(smallest), scrutiny);
  return is_alike(explained) ? explained : witness;
}

std::string mask_traits(const Problem& problem) {
  const Band& band = problem.band;
  std::string traits;
  const auto add = [&](auto... flags) { ((traits += flags ? '1' : '0'), ...); };
  // Under either alignment, since a router may take one for the other.
  for (const Diagonal diagonal : {Diagonal::TopLeft, Diagonal::BottomRight}) {
    const Band active = without_idle_bounds({band.left, band.right, diagonal}, problem.max_queries, problem.max_keys);
    add(active.left.has_value(), active.right.has_value(), band.diagonal == diagonal);
  }
  const Attributes& attributes = problem.attributes();
  add(problem.max_queries == 1, problem.max_keys == 1, std::less()(problem.max_queries, problem.max_keys),
      std::less()(problem.max_keys, problem.max_queries), attributes.causal_mask, attributes.causal_mask_bottom_right,
      attributes.scale.has_value(), problem.scale > 0, problem.scale < 0);
  Features features = features_of(problem);
  features.set(Feature::Gqa, false);
  for (const Feature feature : all_features()) add(features.has(feature));
  return traits;
}

}  // namespace attest::routing
