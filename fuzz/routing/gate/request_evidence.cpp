#include "attest/fuzz/routing/gate/request_evidence.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "attest/fuzz/routing/gate/witnesses.hpp"
#include "attest/fuzz/routing/requests/parallel.hpp"

namespace attest::routing {
namespace {

constexpr double kAffordable = 0x1p21;
constexpr size_t kRunsToSettleDispute = 24;
constexpr size_t kStrataPerBinary = 12;  // its campaign covers the rest
constexpr size_t kFewRequests = 64;      // of one pair of routes, which are then all run
// Past this many, a change is broken all over, and the exact edge of the damage is not worth minutes.
constexpr int64_t kPlentyOfRegressions = 100;

struct Member {
  double cost;
  ChangedRequest* changed;

  auto operator<=>(const Member&) const = default;
};
using Stratum = std::vector<Member>;  // the cheapest first
using Cluster = std::map<std::string, Stratum>;

// Every `total / count`-th index.
bool is_chosen(size_t index, size_t count, size_t total) { return index * count % total < count; }

std::map<std::string, Cluster> stratify(const RequestSpace& space, std::span<ChangedRequest> changes, int threads) {
  std::vector<std::pair<std::string, double>> traits(changes.size());
  for_each_index(changes.size(), threads, [&](size_t index) {
    if (!changes[index].needs_evidence() || changes[index].examined) return;
    const size_t request = changes[index].request;
    const Problem problem = resolve(space.spec(request));
    // Nothing is known of how two graphs from files differ, so each is run.
    traits[index] = {space.blueprint(request) ? mask_traits(problem) : std::to_string(request), cost_of(problem.spec)};
  });
  std::map<std::string, Cluster> clusters;
  for (size_t index = 0; index < changes.size(); ++index) {
    ChangedRequest& each = changes[index];
    if (!each.needs_evidence() || each.examined) continue;
    const std::string routes = fmt::format("{}\n{}\n{}\n{}", each.base->summary(), each.head->summary(), each.topic,
                                           each.base->launch == each.head->launch);
    clusters[routes][traits[index].first].push_back({traits[index].second, &each});
  }
  for (auto& [routes, cluster] : clusters) {
    for (auto& [key, stratum] : cluster) {
      std::sort(stratum.begin(), stratum.end());
    }
  }
  return clusters;
}

// A larger request can show nothing worse than a regression, and nothing at all of a side that cannot be run.
bool is_final(const Witness& witness) {
  return witness.ruling == Ruling::Regression || witness.head.standing == Standing::NotRun;
}

class Inquiry {
 public:
  Inquiry(Sides& sides, const RequestSpace& space, const FacetTable& table, bool may_hurry)
      : sides_(sides), space_(space), table_(table), may_hurry_(may_hurry) {}

  void settle(Cluster& cluster) {
    const ChangedRequest& example = *cluster.begin()->second.front().changed;
    const bool is_binary = is_about_binary(example.change);
    const bool only_binary = is_binary && example.base->launch == example.head->launch;
    const auto cheaper = [](const auto& a, const auto& b) { return a.second.back().cost < b.second.back().cost; };
    const Stratum* with_largest = &std::max_element(cluster.begin(), cluster.end(), cheaper)->second;
    const std::set<const ChangedRequest*> chosen = choose(cluster, !only_binary);
    size_t index = 0;
    std::shared_ptr<const Witness> regression;
    for (auto& [key, stratum] : cluster) {
      if (regression && is_in_a_hurry()) {
        for (const Member& member : stratum) member.changed->witness = regression;
        continue;
      }
      const bool largest = &stratum == with_largest;
      const bool has_chosen =
          std::ranges::any_of(stratum, [&](const Member& each) { return chosen.contains(each.changed); });
      if (!is_chosen(index++, kStrataPerBinary, cluster.size()) && only_binary && !largest && !has_chosen) continue;
      // The requests of a binary share one ruling, and its campaign tries many sizes.
      if (is_binary && regressed_.contains(example.topic)) return;
      const auto speaker = settle(stratum, chosen, !is_binary, largest);
      if (speaker->ruling != Ruling::Regression) continue;
      regression = speaker;
      if (is_binary) regressed_.insert(example.topic);
    }
  }

 private:
  bool is_in_a_hurry() const { return may_hurry_ && regressions_ >= kPlentyOfRegressions; }

  // All of a few requests. Of more, if `widely`, enough for each value of each facet to be run once.
  std::set<const ChangedRequest*> choose(const Cluster& cluster, bool widely) const {
    std::vector<Member> members;
    for (const auto& [key, stratum] : cluster) members.insert(members.end(), stratum.begin(), stratum.end());
    std::sort(members.begin(), members.end());
    std::set<const ChangedRequest*> chosen;
    std::set<std::pair<const FacetColumn*, uint32_t>> seen;
    for (const Member& member : members) {
      if (member.cost > kAffordable) break;
      bool is_novel = members.size() <= kFewRequests;
      for (const FacetColumn& facet : table_.facets()) {
        is_novel = (widely && seen.emplace(&facet, facet.codes[member.changed->row]).second) || is_novel;
      }
      if (is_novel) chosen.insert(member.changed);
    }
    return chosen;
  }

  // A few members speak for the stratum if they agree.
  std::shared_ptr<const Witness> settle(const Stratum& stratum, const std::set<const ChangedRequest*>& chosen,
                                        bool run_middle, bool run_largest) {
    const auto is_affordable = [](const Member& member) { return member.cost <= kAffordable; };
    const size_t affordable = std::max<size_t>(std::count_if(stratum.begin(), stratum.end(), is_affordable), 1);
    std::shared_ptr<const Witness> speaker;
    bool dispute = false;
    const auto hear = [&](size_t index) {
      ChangedRequest& changed = *stratum[index].changed;
      if (changed.examined || (speaker && speaker->ruling == Ruling::Regression && is_in_a_hurry())) return;
      examine(sides_, space_, changed);
      regressions_ += changed.ruling() == Ruling::Regression ? 1 : 0;
      // A request that attest cannot judge is left to those like it that it can.
      changed.examined = !speaker || changed.ruling() != Ruling::Unverified;
      dispute = dispute || (speaker && changed.examined && speaker->ruling != changed.ruling());
      if (!speaker || outweighs(*changed.witness, *speaker)) speaker = changed.witness;
    };
    hear(0);
    if (run_middle) hear(affordable - 1);
    if (run_largest && !is_final(*speaker)) hear(stratum.size() - 1);
    for (size_t index = 0; index < affordable; ++index) {
      if (chosen.contains(stratum[index].changed)) hear(index);
    }
    for (size_t index = 0; dispute && index < affordable; ++index) {
      if (is_chosen(index, kRunsToSettleDispute, affordable)) hear(index);
    }
    // A lost request is a fix only if base is shown to be wrong on that very request.
    const bool is_lost = stratum.front().changed->change == Change::Lost;
    for (size_t index = 0; is_lost && speaker->ruling == Ruling::Fix && index < stratum.size(); ++index) hear(index);
    for (const Member& member : stratum) {
      if (!member.changed->examined) member.changed->witness = speaker;
    }
    return speaker;
  }

  Sides& sides_;
  const RequestSpace& space_;
  const FacetTable& table_;
  bool may_hurry_;
  int64_t regressions_ = 0;
  std::set<std::string> regressed_;  // binaries
};

}  // namespace

bool ChangedRequest::needs_evidence() const {
  return !is_looser && change != Change::CauseChanged && change != Change::WordingOnly;
}

double cost_of(const Case& spec) {
  const Graph& graph = spec.graph;
  auto cost = static_cast<double>(graph.attributes.max_seq_len_kv.value_or(graph.find(Port::K)->dims[2]));
  for (const int64_t extent : graph.find(Port::Q)->dims) cost *= static_cast<double>(extent);
  return cost;
}

void examine(Sides& sides, const RequestSpace& space, ChangedRequest& changed) {
  const Problem request = resolve(space.spec(changed.request));
  changed.witness = std::make_shared<const Witness>(examine(sides, {*changed.base, *changed.head}, request));
  changed.examined = true;
}

void gather_evidence(Sides& sides, const RequestSpace& space, const FacetTable& table,
                     std::span<ChangedRequest> changes, int threads, bool may_hurry) {
  Inquiry inquiry(sides, space, table, may_hurry);
  for (auto& [routes, cluster] : stratify(space, changes, threads)) inquiry.settle(cluster);
}

}  // namespace attest::routing
