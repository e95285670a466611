#include "attest/fuzz/generator/generator.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "attest/fuzz/generator/draws.hpp"
#include "attest/kernels/any_kernel.hpp"
#include "attest/kernels/engine_failure.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/pattern.hpp"

namespace attest {
namespace {

using Step = void (*)(const generator::Aim&, Random&, Blueprint&);
constexpr std::array<Step, 6> kSteps{generator::draw_features, generator::draw_shape,        generator::draw_band,
                                     generator::draw_layout,   generator::draw_huge_offsets, generator::draw_inputs};
constexpr size_t kOptionGene = kSteps.size();
static_assert(Genes().seeds.size() == kOptionGene + 1 && kSteps[kShapeGene] == generator::draw_shape);

constexpr int kAttempts = 400;
// A kernel that declines for several causes wants a rare mix, and is worth more tries than one that wants nothing.
constexpr int kAttemptsForRareMix = 2400;
constexpr int kInheritingAttempts = 20;
constexpr double kStrayShare = 0.08;

// Independent streams of one campaign seed.
enum Stream : uint64_t { kAimStream, kCaseStream };

template <class T>
void keep_listed(std::vector<T>& declared, const std::vector<T>& listed) {
  if (listed.empty()) return;
  std::erase_if(declared, [&](const T& value) { return std::count(listed.begin(), listed.end(), value) == 0; });
}

// False if nothing is left of the profile.
bool narrow(KernelProfile& profile, const GeneratorSettings& settings) {
  const Space& space = settings.space;
  for (const auto& [name, value] : settings.options) {
    if (profile.options.try_emplace(name, value).first->second != value) return false;
  }
  keep_listed(profile.types, space.types);
  // A profile lists only examples of the head sizes that it serves, so the space may ask for others.
  std::vector<std::pair<int64_t, int64_t>> declared = profile.head_sizes;
  keep_listed(declared, space.head_sizes);
  const bool takes_many_sizes = profile.head_sizes.size() > 3 && !space.head_sizes.empty();
  profile.head_sizes = takes_many_sizes ? space.head_sizes : declared;

  const bool has_features = space.require.without(profile.required | profile.optional).empty();
  profile.required = profile.required | space.require;
  profile.optional = profile.optional.without(space.forbid);
  return has_features && (profile.required & space.forbid).empty() && !profile.types.empty() &&
         !profile.head_sizes.empty();
}

}  // namespace

Generator::Generator(const Engine& engine, GeneratorSettings settings)
    : engine_(engine), settings_(std::move(settings)), options_(engine.options()), aims_(engine.profiles()) {
  if (aims_.empty()) throw InputError("the engine has no kernels for this architecture");
  const std::string example = aims_.front().name;
  const Pattern pattern(settings_.kernel_pattern, "--kernel");
  std::erase_if(aims_, [&](const KernelProfile& profile) { return !pattern.found_in(profile.name); });
  if (aims_.empty()) {
    throw InputError(
        fmt::format("--kernel: no kernel matches \"{}\"; names look like {}", settings_.kernel_pattern, example));
  }
  std::vector<KernelProfile> narrowed;
  for (KernelProfile& profile : aims_) {
    if (narrow(profile, settings_)) narrowed.push_back(std::move(profile));
  }
  aims_ = std::move(narrowed);
  if (aims_.empty())
    throw InputError("none of the chosen kernels serves the space's types, sizes and features with these options");
}

const KernelProfile& Generator::aim_of(int64_t index) const {
  // Shuffled afresh for each round, so that every shard meets every kernel.
  std::vector<size_t> order(aims_.size());
  std::iota(order.begin(), order.end(), 0);
  Random(derive_seed(derive_seed(settings_.seed, kAimStream), index / order.size())).shuffle(order);
  return aims_[order[index % order.size()]];
}

Blueprint Generator::express(const KernelProfile& profile, const Genes& genes) const {
  Blueprint blueprint;
  for (size_t step = 0; step < kSteps.size(); ++step) {
    Random random(genes.seeds[step]);
    kSteps[step]({profile, settings_.space, genes.pins}, random, blueprint);
  }
  blueprint.options = profile.options;
  Random random(genes.seeds[kOptionGene]);
  for (const OptionSpec& option : options_) blueprint.options.try_emplace(option.name, random.pick(option.values));
  return blueprint;
}

Generator::Fit Generator::fit_of(const Blueprint& blueprint, const KernelProfile& profile, std::string& cause) const {
  std::optional<Problem> problem;
  try {
    problem = resolve(build_case(blueprint));
  } catch (const InvalidGraph&) {
    return Fit::Outside;
  } catch (const Unsupported&) {
    return Fit::Outside;
  }
  if (!settings_.space.contains(*problem)) return Fit::Outside;
  Routing routing;
  try {
    routing = engine_.route(*problem);
  } catch (const EngineFailure&) {
    return Fit::Aimed;  // kept, so that running it reports the failure
  } catch (const Unsupported&) {
    return Fit::Aimed;
  }
  const auto* route = std::get_if<Route>(&routing);
  if (route == nullptr) {
    cause = std::get<Decline>(routing).cause;
    return Fit::Declined;
  }
  const bool aimed = std::any_of(route->kernels.begin(), route->kernels.end(),
                                 [&](const RoutedKernel& kernel) { return kernel.name == profile.name; });
  return aimed || profile.name == kAnyKernel ? Fit::Aimed : Fit::OtherKernel;
}

Draw Generator::draw(int64_t index, const std::optional<Genes>& parent) const {
  const KernelProfile& profile = aim_of(index);
  Random random(derive_seed(derive_seed(settings_.seed, kCaseStream), index));
  // A campaign aimed at some kernels should not report on others.
  const bool wants_others = settings_.kernel_pattern.empty();
  const auto rank = [&](Fit fit) { return fit == Fit::OtherKernel && !wants_others ? Fit::Outside : fit; };

  Draw best;
  std::string cause;
  Fit best_fit = Fit::Outside;
  for (int attempt = 0; attempt < (best.redrawn.size() > 2 ? kAttemptsForRareMix : kAttempts) && best_fit != Fit::Aimed;
       ++attempt) {
    const bool inherits = parent && attempt < kInheritingAttempts;
    Genes genes{.pins = inherits ? parent->pins : Sizes()};
    for (size_t part = 0; part < genes.seeds.size(); ++part) {
      genes.seeds[part] = inherits && random.chance(0.65) ? parent->seeds[part] : random.bits();
    }
    Blueprint blueprint = express(profile, genes);
    const Fit fit = rank(fit_of(blueprint, profile, cause));
    if (fit == Fit::Declined) ++best.redrawn[cause];
    if (fit > best_fit) {
      best.blueprint = std::move(blueprint);
      best.genes = genes;
      best_fit = fit;
    }
  }
  if (best_fit == Fit::Outside) {
    throw InputError(
        fmt::format("no valid graph for {} lies in the space; do its required features go together?", profile.name));
  }

  if (random.chance(kStrayShare)) {
    Blueprint strayed = best.blueprint;
    generator::stray({profile, settings_.space}, random, strayed);
    if (rank(fit_of(strayed, profile, cause)) != Fit::Outside) best.blueprint = std::move(strayed);
  }
  return best;
}

}  // namespace attest
