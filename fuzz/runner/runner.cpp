#include "attest/fuzz/runner/runner.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "attest/fuzz/runner/trial.hpp"
#include "attest/kernels/engine_failure.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/hash.hpp"
#include "attest/reference/support/near_miss.hpp"

namespace attest {
namespace {

constexpr size_t kHashDigits = 10;

// Empty if any of those kernels has none.
std::string hash_for(const Finding& finding, const std::vector<RoutedKernel>& kernels) {
  const bool of_one = finding.is_at_instruction() && uses_kernel(kernels, finding.kernel);
  std::string hashes;
  for (const RoutedKernel& kernel : kernels) {
    if (of_one && kernel.name != finding.kernel) continue;
    if (kernel.hash.empty()) return "";
    hashes += kernel.hash;
  }
  return hashes.empty() ? "" : short_hash(hashes, kHashDigits);
}

// What a run has shown stands, even if attest or the engine then gave up.
void conclude(Outcome& outcome) {
  std::vector<Finding>& findings = outcome.findings;
  // A wrong result matters more than the timing findings that nearly every case of some kernels has.
  std::multimap<std::pair<Verdict, bool>, Finding> ranked;
  for (Finding& finding : findings) {
    finding.hash = hash_for(finding, outcome.kernels);
    const std::pair rank(finding.verdict, finding.is_at_instruction());
    ranked.emplace(rank, std::move(finding));
  }
  findings.clear();
  for (auto& [rank, finding] : ranked) findings.push_back(std::move(finding));

  if (outcome.verdict == Verdict::Pass && !outcome.checked.vacuous.empty()) {
    std::vector<std::string_view> names;
    names.reserve(outcome.checked.vacuous.size());
    for (const Port port : outcome.checked.vacuous) names.push_back(name_of(port));
    outcome.verdict = Verdict::Unjudged;
    outcome.reason = fmt::format("the bound of {} would accept NaN or all zeros", fmt::join(names, " and "));
  }
  if (findings.empty()) return;
  if (findings.front().verdict == Verdict::Fail || outcome.verdict == Verdict::Pass) {
    outcome.verdict = findings.front().verdict;
  }
}

void give_up(Outcome& outcome, Verdict verdict, std::string reason) {
  outcome.verdict = verdict;
  outcome.reason = std::move(reason);
  outcome.checked.vacuous.clear();
}

void blame_engine(Outcome& outcome, const EngineFailure& failure) {
  const std::string kernel = outcome.kernels.empty() ? "" : outcome.kernels.front().name;
  outcome.findings.push_back({Verdict::Fail, failure.kind(), kernel, "engine", failure.what()});
}

}  // namespace

Scrutiny Scrutiny::drawn(Random& random, const Problem& problem) {
  // The costlier checks each go to a share of the cases. What they find rarely needs a rare graph as well.
  constexpr double kSanitizedShare = 0.25;
  constexpr double kRescheduledShare = 0.25;
  Scrutiny scrutiny{.sanitize = random.chance(kSanitizedShare), .explain = false};
  if (random.chance(kRescheduledShare) || problem.attributes().deterministic) {
    scrutiny.schedules = {random.pick(full().schedules)};
  }
  return scrutiny;
}

Runner::Runner(std::shared_ptr<const Engine> engine, std::unique_ptr<Device> device, int threads,
               std::shared_ptr<const Engine> gpu_oracle)
    : engine_(std::move(engine)), device_(std::move(device)), threads_(threads), gpu_oracle_(std::move(gpu_oracle)) {}

Runner::Runner(const Target& target, int threads)
    : engine_(open_engine(target.engine, target.arch)),
      device_(open_device(target.device, target.arch, {.exact_mfma = target.exact_mfma})),
      threads_(threads),
      gpu_oracle_(target.oracle == "gpu" ? open_engine("reference", target.arch) : nullptr) {
  if (target.exact_mfma && engine_->computes_outputs()) {
    throw InputError("--mfma exact: the engine computes its own outputs, so nothing runs on the executor");
  }
}

Outcome Runner::run(const Case& spec, const Scrutiny& scrutiny, const StoredData* stored) {
  check_option_values(*engine_, spec.options);
  Outcome outcome;
  try {
    const Problem problem = resolve(spec);
    outcome.features = features_of(problem);
    const Routing routing = engine_->route(problem);
    if (const auto* decline = std::get_if<Decline>(&routing)) {
      outcome.cause = decline->cause;
      give_up(outcome, Verdict::Declined, decline->detail);
      return outcome;
    }
    const auto& route = std::get<Route>(routing);
    outcome.kernels = route.kernels;
    if (scrutiny.only_route) return outcome;
    engine_->check_size(problem);
    run_trial({*engine_, *device_, threads_, gpu_oracle_.get()}, problem, route, scrutiny, stored, outcome);
  } catch (const InvalidGraph& error) {
    give_up(outcome, Verdict::Invalid, error.what());
  } catch (const Unsupported& error) {
    give_up(outcome, Verdict::Unjudged, error.what());
  } catch (const LateDecline& late) {
    outcome.cause = late.decline.cause;
    give_up(outcome, Verdict::Declined, late.decline.detail);
  } catch (const EngineFailure& failure) {
    blame_engine(outcome, failure);
  } catch (const std::bad_alloc&) {
    give_up(outcome, Verdict::Unjudged, "attest ran out of memory");
  }
  conclude(outcome);
  return outcome;
}

Outcome Runner::expect_rejection(const Case& spec) {
  Outcome outcome;
  try {
    const Routing routing = engine_->route_unchecked(spec);
    const auto* route = std::get_if<Route>(&routing);
    if (route == nullptr) {
      const auto& decline = std::get<Decline>(routing);
      if (engine_->sees_invalid_graphs() || decline.cause != "invalid") return outcome;
      return {.verdict = Verdict::Declined,
              .cause = decline.cause,
              .reason = "the engine was not asked: " + decline.detail};
    }
    outcome.kernels = route->kernels;
    outcome.findings = {{Verdict::Fail, FaultKind::AcceptedInvalid, route->kernels.front().name, "",
                         "the engine accepted a graph that it should have refused"}};
    resolve(spec);
  } catch (const InvalidGraph& error) {
    outcome.findings.at(0).site = fmt::format("rule {}", error.rule());
    outcome.findings.at(0).summary += fmt::format(": {}", error.what());
  } catch (const Unsupported& error) {
    give_up(outcome, Verdict::Unjudged, error.what());
  } catch (const EngineFailure& failure) {
    blame_engine(outcome, failure);
  }
  conclude(outcome);
  return outcome;
}

void check_option_values(const Engine& engine, const Options& options) {
  std::vector<std::string> names;
  for (const OptionSpec& option : engine.options()) {
    names.push_back(option.name);
    const auto given = options.find(option.name);
    if (given != options.end() && std::count(option.values.begin(), option.values.end(), given->second) == 0) {
      throw InputError(fmt::format("option {}: \"{}\" is not one of {}", option.name, given->second,
                                   fmt::join(option.values, ", ")));
    }
  }
  for (const auto& [name, value] : options) {
    if (const auto meant = near_miss(name, names)) {
      throw InputError(fmt::format("option {}: the engine has no such option, but has {}", name, *meant));
    }
  }
}

}  // namespace attest
