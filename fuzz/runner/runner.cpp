#include "attest/fuzz/runner/runner.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "attest/fuzz/runner/device_findings.hpp"
#include "attest/fuzz/runner/gpu_oracle.hpp"
#include "attest/fuzz/runner/pictures.hpp"
#include "attest/fuzz/runner/sampling.hpp"
#include "attest/kernels/engine_failure.hpp"
#include "attest/oracles/compare.hpp"
#include "attest/oracles/keep_rate.hpp"
#include "attest/oracles/probes/mask_probe.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/stopwatch.hpp"

namespace attest {
namespace {

std::string_view describe(Schedule schedule) {
  constexpr auto kNames = std::to_array<std::string_view>({"fair", "ascending", "descending", "shuffled"});
  return kNames.at(static_cast<size_t>(schedule));
}

// False if the run stopped early, or did something that spoils its outputs.
bool has_outputs(const RunReport& report) {
  return std::all_of(report.diagnostics.begin(), report.diagnostics.end(), [](const Diagnostic& diagnostic) {
    return diagnostic.verdict == Verdict::Hazard ||
           (diagnostic.verdict == Verdict::Fail && diagnostic.kind == FaultKind::MissingWait);
  });
}

bool has_diagnostic(const RunReport& report, Verdict verdict) {
  return std::any_of(report.diagnostics.begin(), report.diagnostics.end(),
                     [&](const Diagnostic& diagnostic) { return diagnostic.verdict == verdict; });
}

// One routed problem on its way to a verdict.
class Trial {
 public:
  struct Bench {
    const Engine& engine;
    Device& device;
    int threads;
    const Engine* gpu_oracle;
  };

  Trial(Bench bench, const Problem& problem, const Route& route, const Scrutiny& scrutiny, const StoredData* stored,
        Outcome& outcome)
      : bench_(bench), problem_(problem), route_(route), scrutiny_(scrutiny), stored_(stored), outcome_(outcome) {
    if (!scrutiny.whole && stored == nullptr) sample_ = choose_sample(problem);
    outcome_.sampled = !sample_.empty();
    // Each output exists twice while the GPU oracle is at work.
    if (outcome_.sampled && bench.gpu_oracle != nullptr && !has_own_mask() && 2 * footprint(problem) <= kMaxFootprint) {
      gpu_oracle_.emplace(*bench.gpu_oracle, bench.device, bench.threads);
    }
  }

  void run() {
    if (has_own_mask() && !problem_.has(Port::RngDump)) {
      throw Unsupported("the engine draws a dropout mask of its own, and the graph has no rng_dump to show it");
    }
    data_ = make_inputs(problem_, UnusedBytes::Poison);
    charge(outcome_.seconds.inputs);
    const bool has_expected = stored_ != nullptr && stored_->expected && !has_own_mask();
    if (!has_expected && !gpu_oracle_ && !has_own_mask()) computed_ = fast_oracle(problem_, data_, oracle_options());
    expected_ = has_expected ? &*stored_->expected : &computed_;
    charge(outcome_.seconds.oracle);

    RunReport report = execute(problem_, data_, Schedule::Fair, scrutiny_.sanitize);
    outcome_.coverage = std::move(report.coverage);
    // After a failure that the device saw, wrong outputs would only repeat it. A missing wait is the exception: the
    // executor's loads arrive at once, so it must not hide what else is wrong.
    outcome_.findings = findings_from(report, Verdict::Fail, problem_);
    if (outcome_.findings.empty()) refuse_if_unjudged(report);
    if (gpu_oracle_ && has_outputs(report)) consult_both_oracles();
    if (has_own_mask() && has_outputs(report)) follow_own_mask();
    if (has_outputs(report)) judge_outputs();
    for (const Schedule schedule : scrutiny_.schedules) {
      if (outcome_.findings.empty()) judge_schedule(schedule);
    }
    for (Finding& hazard : findings_from(report, Verdict::Hazard, problem_))
      outcome_.findings.push_back(std::move(hazard));
    outcome_.verdict = outcome_.findings.empty() ? Verdict::Pass : outcome_.findings.front().verdict;
    charge(outcome_.seconds.judge);
  }

 private:
  void charge(double& account) { account += clock_.lap(); }
  OracleOptions oracle_options() const { return {.threads = bench_.threads, .sample = sample_}; }
  const std::string& kernel() const { return route_.kernels.front().name; }

  Sample rows_to_run() const { return gpu_oracle_ ? Sample() : sample_; }

  void consult_both_oracles() {
    gpu_oracle_->add_suspects(problem_, data_, sample_);
    computed_ = fast_oracle(problem_, data_, oracle_options());
    charge(outcome_.seconds.oracle);
  }

  bool has_own_mask() const { return route_.own_dropout_stream && problem_.dropout == Dropout::Philox; }

  void follow_own_mask() {
    OracleOptions options = oracle_options();
    options.mask_from_rng_dump = true;
    computed_ = fast_oracle(problem_, data_, options);
    charge(outcome_.seconds.oracle);
    const double dropped = *problem_.attributes().dropout_probability;
    if (const auto wrong = implausible_keep_rate(computed_.outputs.at(Port::RngDump), dropped)) {
      outcome_.findings.push_back({Verdict::Fail, FaultKind::WrongValue, kernel(), "keep rate", *wrong});
    }
  }

  TensorData make_inputs(const Problem& problem, UnusedBytes unused) const {
    TensorData data = materialize(problem, rows_to_run(), bench_.threads, unused);
    const bool use_stored = stored_ != nullptr && &problem == &problem_;
    if (use_stored) {
      for (const auto& [uid, bytes] : stored_->inputs) data.at(uid) = bytes;
    }
    if (problem.is_backward() && !(use_stored && stored_->inputs.contains(problem.layout(Port::Stats).uid))) {
      gpu_oracle_ ? gpu_oracle_->derive_forward_results(problem, data)
                  : derive_forward_results(problem, data, oracle_options());
    }
    return data;
  }

  RunReport execute(const Problem& problem, TensorData& data, Schedule schedule, bool sanitize = false) {
    charge(outcome_.seconds.judge);
    const RunOptions options{.threads = bench_.threads,
                             .placement = problem.spec.placement,
                             .seed = problem.spec.seed,
                             .schedule = schedule,
                             .sanitize = sanitize};
    RunReport report = bench_.engine.execute(problem, data, rows_to_run(), bench_.device, options);
    charge(outcome_.seconds.engine);
    return report;
  }

  void refuse_if_unjudged(const RunReport& report) const {
    for (const Finding& limit : findings_from(report, Verdict::Unjudged, problem_)) {
      throw Unsupported(fmt::format("{}: {}", limit.kernel, limit.summary));
    }
  }

  void judge_outputs() {
    const Comparison comparison = compare(problem_, *expected_, route_.numerics, data_);
    outcome_.worst_ratio = comparison.worst_ratio;
    for (const Mismatch& mismatch : comparison.mismatches) {
      const auto alike = std::find_if(outcome_.findings.begin(), outcome_.findings.end(),
                                      [&](const Finding& seen) { return seen.kind == mismatch.kind; });
      if (alike != outcome_.findings.end()) {
        alike->detail += fmt::format("also {}\n", mismatch.summary);
      } else {
        outcome_.findings.push_back(
            {Verdict::Fail, mismatch.kind, kernel(), std::string(name_of(mismatch.port)), mismatch.summary});
        if (mismatch.index && scrutiny_.explain) {
          outcome_.findings.back().pictures = {error_picture(problem_, *expected_, route_.numerics, data_, mismatch)};
        }
      }
    }
    for (Finding& finding : outcome_.findings) {
      if (finding.kind == FaultKind::WrongValue && scrutiny_.explain && stored_ == nullptr && !has_own_mask())
        explain(finding, comparison);
    }
  }

  void explain(Finding& finding, const Comparison& comparison) {
    const bool saw_nan = std::any_of(comparison.mismatches.begin(), comparison.mismatches.end(),
                                     [](const Mismatch& mismatch) { return std::isnan(mismatch.actual); });
    if (saw_nan && is_right_without_poison()) {
      finding.kind = FaultKind::PaddingLeak;
      finding.detail += "the NaN goes away when the unused input bytes hold zeros\n";
    } else if (const auto mask = diagnose_mask(problem_.spec, [&](const Problem& probe) { return run_probe(probe); })) {
      finding.kind = FaultKind::WrongMask;
      // On a tiny mask one fault can look like another, so shrinking must keep the topic.
      finding.site = mask->topic;
      finding.detail = fmt::format("{}\n{}{}", finding.summary, finding.detail, mask->drawing);
      finding.summary = mask->summary;
      finding.pictures.push_back(mask_picture(mask->picture));
    }
  }

  std::optional<TensorData> run_probe(const Problem& probe) {
    // A probe of another kernel would say nothing about this one.
    const Routing routing = bench_.engine.route(probe);
    const auto* route = std::get_if<Route>(&routing);
    if (route == nullptr || route->kernels.front().name != kernel() || !sample_.empty()) return std::nullopt;
    TensorData data = make_inputs(probe, UnusedBytes::Zero);
    if (!has_outputs(execute(probe, data, Schedule::Fair))) return std::nullopt;
    return data;
  }

  // A kernel that is wrong with zeros too has more than a leak, which must not hide the rest.
  bool is_right_without_poison() {
    TensorData data = make_inputs(problem_, UnusedBytes::Zero);
    if (!has_outputs(execute(problem_, data, Schedule::Fair))) return false;
    const Comparison comparison = compare(problem_, *expected_, route_.numerics, data);
    return std::none_of(comparison.mismatches.begin(), comparison.mismatches.end(),
                        [](const Mismatch& mismatch) { return mismatch.kind == FaultKind::WrongValue; });
  }

  // Leaves poisoned outputs in data_, and returns the ones that were there.
  TensorData take_outputs() {
    TensorData taken;
    for (const Port port : problem_.ports(Role::Output)) {
      SparseBuffer& output = data_.at(problem_.layout(port).uid);
      SparseBuffer fresh(output.size(), output.poison());
      taken[problem_.layout(port).uid] = std::exchange(output, std::move(fresh));
    }
    return taken;
  }

  void judge_schedule(Schedule schedule) {
    const TensorData earlier = take_outputs();
    const RunReport report = execute(problem_, data_, schedule);
    if (has_diagnostic(report, Verdict::Unjudged)) return;

    // Only the executor has unfair schedules. On a GPU this was simply a second run.
    const bool unfair = bench_.device.name() == "cpu" && schedule != Schedule::Fair;
    const std::string when =
        unfair ? fmt::format("when waves and workgroups run in {} order", describe(schedule)) : "on a second run";
    const auto add = [&](Verdict verdict, const std::string& summary, const std::string& detail) {
      outcome_.findings.push_back({verdict, FaultKind::Nondeterministic, kernel(), "schedule", summary, detail});
    };
    const Verdict severity = unfair ? Verdict::Hazard : Verdict::Fail;
    for (const Finding& failure : findings_from(report, Verdict::Fail, problem_)) {
      return add(severity, fmt::format("{}: {}", when, failure.summary), failure.detail);
    }
    for (const Mismatch& mismatch : compare(problem_, *expected_, route_.numerics, data_).mismatches) {
      return add(severity, fmt::format("{}: {}", when, mismatch.summary), "");
    }
    for (const Port port : problem_.ports(Role::Output)) {
      const Uid uid = problem_.layout(port).uid;
      if (problem_.attributes().deterministic && earlier.at(uid) != data_.at(uid)) {
        return add(Verdict::Fail,
                   fmt::format("{} changes {}, though the graph asks for determinism", name_of(port), when), "");
      }
    }
  }

  Bench bench_;
  const Problem& problem_;
  const Route& route_;
  const Scrutiny& scrutiny_;
  const StoredData* stored_;
  Outcome& outcome_;
  Stopwatch clock_;
  Sample sample_;
  std::optional<GpuOracle> gpu_oracle_;
  TensorData data_;
  Expected computed_;
  const Expected* expected_ = nullptr;
};

void conclude(Outcome& outcome, Verdict verdict, std::string reason) {
  outcome.verdict = verdict;
  outcome.reason = std::move(reason);
  outcome.findings.clear();
}

void blame_engine(Outcome& outcome, const EngineFailure& failure) {
  outcome.verdict = Verdict::Fail;
  const std::string kernel = outcome.kernels.empty() ? "" : outcome.kernels.front();
  outcome.findings = {{Verdict::Fail, failure.kind(), kernel, "engine", failure.what()}};
}

}  // namespace

Runner::Runner(std::shared_ptr<const Engine> engine, std::unique_ptr<Device> device, int threads,
               std::shared_ptr<const Engine> gpu_oracle)
    : engine_(std::move(engine)), device_(std::move(device)), threads_(threads), gpu_oracle_(std::move(gpu_oracle)) {}

Runner::Runner(const Target& target, int threads)
    : engine_(open_engine(target.engine, target.arch)),
      device_(open_device(target.device, target.arch)),
      threads_(threads),
      gpu_oracle_(target.oracle == "gpu" ? open_engine("reference", target.arch) : nullptr) {}

Outcome Runner::run(const Case& spec, const Scrutiny& scrutiny, const StoredData* stored) {
  check_option_values(*engine_, spec.options);
  Outcome outcome;
  try {
    const Problem problem = resolve(spec);
    outcome.features = features_of(problem);
    const Routing routing = engine_->route(problem);
    if (const auto* decline = std::get_if<Decline>(&routing)) {
      outcome.cause = decline->cause;
      conclude(outcome, Verdict::Declined, decline->detail);
      return outcome;
    }
    const auto& route = std::get<Route>(routing);
    for (const RoutedKernel& kernel : route.kernels) outcome.kernels.push_back(kernel.name);
    Trial({*engine_, *device_, threads_, gpu_oracle_.get()}, problem, route, scrutiny, stored, outcome).run();
  } catch (const InvalidGraph& error) {
    conclude(outcome, Verdict::Invalid, error.what());
  } catch (const Unsupported& error) {
    conclude(outcome, Verdict::Unjudged, error.what());
  } catch (const EngineFailure& failure) {
    blame_engine(outcome, failure);
  } catch (const std::bad_alloc&) {
    conclude(outcome, Verdict::Unjudged, "attest ran out of memory");
  }
  return outcome;
}

Outcome Runner::expect_rejection(const Case& spec) {
  Outcome outcome;
  try {
    const Routing routing = engine_->route_unchecked(spec);
    const auto* route = std::get_if<Route>(&routing);
    if (route == nullptr) return outcome;
    outcome.verdict = Verdict::Fail;
    outcome.findings = {{Verdict::Fail, FaultKind::AcceptedInvalid, route->kernels.front().name, "",
                         "the engine accepted a graph that it should have refused"}};
    resolve(spec);
  } catch (const InvalidGraph& error) {
    outcome.findings.at(0).site = fmt::format("rule {}", error.rule());
    outcome.findings.at(0).summary += fmt::format(": {}", error.what());
  } catch (const Unsupported& error) {
    conclude(outcome, Verdict::Unjudged, error.what());
  } catch (const EngineFailure& failure) {
    blame_engine(outcome, failure);
  }
  return outcome;
}

void check_option_values(const Engine& engine, const Options& options) {
  for (const OptionSpec& option : engine.options()) {
    const auto given = options.find(option.name);
    if (given != options.end() && std::count(option.values.begin(), option.values.end(), given->second) == 0) {
      throw InputError(fmt::format("option {}: \"{}\" is not one of {}", option.name, given->second,
                                   fmt::join(option.values, ", ")));
    }
  }
}

}  // namespace attest
