#include "attest/fuzz/routing/gate/evidence.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "attest/fuzz/generator/generator.hpp"
#include "attest/fuzz/routing/requests/parallel.hpp"
#include "attest/reference/support/stopwatch.hpp"

namespace attest::routing {
namespace {

constexpr double kAffordable = 0x1p21;
constexpr size_t kRunsToSettleDispute = 24;
constexpr size_t kStrataPerBinary = 12;  // its campaign covers the rest
constexpr int64_t kLeastCampaignDraws = 4;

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
    if (!needs_evidence(changes[index].change)) return;
    const size_t request = changes[index].request;
    const Problem problem = resolve(space.spec(request));
    // Nothing is known of how two graphs from files differ, so each is run.
    traits[index] = {space.blueprint(request) ? mask_traits(problem) : std::to_string(request), cost_of(problem.spec)};
  });
  std::map<std::string, Cluster> clusters;
  for (size_t index = 0; index < changes.size(); ++index) {
    ChangedRequest& each = changes[index];
    if (!needs_evidence(each.change)) continue;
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

class Inquiry {
 public:
  Inquiry(Bench& bench, const RequestSpace& space) : bench_(bench), space_(space) {}

  void settle(Cluster& cluster) {
    const ChangedRequest& example = *cluster.begin()->second.front().changed;
    const bool is_binary = example.change == Change::BinaryChanged;
    const bool only_binary = is_binary && example.base->launch == example.head->launch;
    const auto cheaper = [](const auto& a, const auto& b) { return a.second.back().cost < b.second.back().cost; };
    const Stratum* with_largest = &std::max_element(cluster.begin(), cluster.end(), cheaper)->second;
    size_t index = 0;
    for (auto& [key, stratum] : cluster) {
      const bool largest = &stratum == with_largest;
      const bool chosen = is_chosen(index++, kStrataPerBinary, cluster.size());
      if (only_binary && !chosen && !largest) continue;
      // The requests of a binary share one ruling, and its campaign tries many sizes.
      if (is_binary && regressed_.contains(example.topic)) return;
      if (settle(stratum, !is_binary, largest) == Ruling::Regression && is_binary) regressed_.insert(example.topic);
    }
  }

 private:
  // Up to three members speak for the stratum if they agree.
  Ruling settle(const Stratum& stratum, bool run_middle, bool run_largest) {
    const auto is_affordable = [](const Member& member) { return member.cost <= kAffordable; };
    const size_t affordable = std::max<size_t>(std::count_if(stratum.begin(), stratum.end(), is_affordable), 1);
    std::shared_ptr<const Witness> speaker;
    bool dispute = false;
    const auto hear = [&](size_t index) {
      ChangedRequest& changed = *stratum[index].changed;
      if (changed.examined) return;
      examine(bench_, space_, changed);
      // A large request that attest cannot judge is left to the smaller ones.
      changed.examined = !speaker || changed.ruling() != Ruling::Unverified;
      dispute = dispute || (speaker && changed.examined && speaker->ruling != changed.ruling());
      speaker = weightier(speaker, changed.witness);
    };
    hear(0);
    if (run_middle) hear(affordable - 1);
    if (run_largest) hear(stratum.size() - 1);
    for (size_t index = 0; dispute && index < affordable; ++index) {
      if (is_chosen(index, kRunsToSettleDispute, affordable)) hear(index);
    }
    for (const Member& member : stratum) {
      if (!member.changed->examined) member.changed->witness = speaker;
    }
    return speaker->ruling;
  }

  Bench& bench_;
  const RequestSpace& space_;
  std::set<std::string> regressed_;  // binaries
};

// A pattern for the kernel, or for all kernels if it is a helper that has no profile of its own.
std::string pattern_for(const Engine& engine, const std::string& kernel) {
  const std::vector<KernelProfile> profiles = engine.profiles();
  if (std::none_of(profiles.begin(), profiles.end(), [&](const KernelProfile& each) { return each.name == kernel; })) {
    return "";
  }
  std::string pattern = "^";
  for (const char letter : kernel) {
    if (std::string_view(R"(.[()*+?{|^$\)").find(letter) != std::string_view::npos) pattern += '\\';
    pattern += letter;
  }
  return pattern + '$';
}

bool reaches(const Engine& engine, const Blueprint& blueprint, const std::string& kernel) {
  const std::vector<RoutedKernel> routed = ask(engine, resolve(build_case(blueprint))).kernels;
  return std::any_of(routed.begin(), routed.end(), [&](const RoutedKernel& each) { return each.name == kernel; });
}

}  // namespace

bool needs_evidence(Change change) { return rule(change, Standing::NotRun, Standing::NotRun) != Ruling::Harmless; }

double cost_of(const Case& spec) {
  const Graph& graph = spec.graph;
  auto cost = static_cast<double>(graph.attributes.max_seq_len_kv.value_or(graph.find(Port::K)->dims[2]));
  for (const int64_t extent : graph.find(Port::Q)->dims) cost *= static_cast<double>(extent);
  return cost;
}

void examine(Bench& bench, const RequestSpace& space, ChangedRequest& changed) {
  changed.witness = std::make_shared<const Witness>(
      bench.examine(*changed.base, *changed.head, space.spec(changed.request), space.blueprint(changed.request)));
  changed.examined = true;
}

void gather_evidence(Bench& bench, const RequestSpace& space, std::span<ChangedRequest> changes, int threads) {
  Inquiry inquiry(bench, space);
  for (auto& [routes, cluster] : stratify(space, changes, threads)) inquiry.settle(cluster);
}

std::shared_ptr<const Witness> weightier(std::shared_ptr<const Witness> first, std::shared_ptr<const Witness> second) {
  const auto weight = [](const std::shared_ptr<const Witness>& witness) {
    return !witness ? -1 : witness->ruling == Ruling::Unverified ? 0 : static_cast<int>(witness->ruling);
  };
  return weight(second) > weight(first) ? std::move(second) : std::move(first);
}

Campaign run_campaign(Bench& bench, const std::string& kernel, double seconds, std::shared_ptr<const Witness> earlier) {
  Campaign campaign{std::move(earlier)};
  const Engine* head = bench.runnable_head();
  if (head != nullptr && !head->profiles().empty()) {
    const Generator generator(*head, {.kernel_pattern = pattern_for(*head, kernel)});
    const Stopwatch clock;
    for (int64_t index = 0; index < kLeastCampaignDraws || clock.seconds() < seconds; ++index) {
      if (campaign.witness && campaign.witness->ruling == Ruling::Regression) break;
      const Blueprint blueprint = generator.draw(index).blueprint;
      auto witness = reaches(*head, blueprint, kernel) ? bench.examine(blueprint) : std::nullopt;
      if (!witness) continue;
      campaign.cases += witness->ruling != Ruling::Unverified;
      campaign.witness = weightier(campaign.witness, std::make_shared<const Witness>(*std::move(witness)));
    }
  }
  if (!campaign.witness) campaign.witness = std::make_shared<const Witness>(bench.without_a_run());
  return campaign;
}

}  // namespace attest::routing
