#include "attest/fuzz/campaign/steering.hpp"

#include <algorithm>

namespace attest {
namespace {

constexpr size_t kSamples = 12;
constexpr int kGoalsTried = 12;
// A fault may wait behind several conditions at once.
constexpr int kMostGoals = 3;

}  // namespace

bool Steering::learn(const Genes& genes, const Sizes& sizes, const ValueProfile& profile) {
  const auto pinned = std::make_shared<const Genes>(Genes{genes.seeds, sizes});
  bool is_novel = false;
  for (const auto& [key, values] : profile) {
    Site& site = sites_[key];
    is_novel |= (values.relations & ~site.relations) != 0;
    site.relations |= values.relations;
    for (size_t relation = 0; relation < kRelations; ++relation)
      site.cases[relation] += values.relations >> relation & 1;
    std::erase_if(site.samples, [&](const Sample& sample) { return sample.difference == values.difference; });
    site.samples.push_back({pinned, values.difference});
    if (site.samples.size() > kSamples) site.samples.pop_front();
  }
  return is_novel;
}

// The rarer a relation, the likelier. Each try counts as a case, so one that cannot be reached fades.
std::optional<Steering::Goal> Steering::draw_goal(Random& random) {
  std::optional<Goal> goal;
  double total = 0;
  for (auto& [key, site] : sites_) {
    for (size_t relation = 0; site.samples.size() >= kFewestPoints && relation < kRelations; ++relation) {
      const auto cases = static_cast<double>(1 + site.cases[relation]);
      const double weight = 1 / (cases * cases);
      total += weight;
      if (random.unit() * total < weight) goal = {&site, relation};
    }
  }
  if (goal) ++goal->site->cases[goal->relation];
  return goal;
}

std::optional<Genes> Steering::propose(const Space& space, Random& random) {
  std::optional<Genes> genes;
  SizeSet settled;
  int64_t wanted = random.between(1, kMostGoals);
  for (int tries = 0; tries < kGoalsTried && wanted > 0; ++tries) {
    const std::optional<Goal> goal = draw_goal(random);
    if (!goal) break;
    const std::deque<Sample>& samples = goal->site->samples;
    std::vector<SizeFormula::Point> points;
    points.reserve(samples.size());
    for (const Sample& sample : samples) points.push_back({sample.genes->pins, sample.difference});
    const std::optional<SizeFormula> formula = SizeFormula::fit(points, random);
    if (!formula) continue;
    Genes changed = genes.value_or(*samples[random.bits() % samples.size()].genes);
    if (!formula->solve(static_cast<int>(goal->relation) - 1, space, random, changed.pins, settled)) continue;
    genes = changed;
    --wanted;
  }
  return genes;
}

}  // namespace attest
