#include "attest/fuzz/runner/trial.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "attest/fuzz/runner/device_findings.hpp"
#include "attest/fuzz/runner/gpu_oracle.hpp"
#include "attest/fuzz/runner/judged_run.hpp"
#include "attest/fuzz/runner/pictures.hpp"
#include "attest/fuzz/runner/sampling.hpp"
#include "attest/fuzz/runner/stores.hpp"
#include "attest/oracles/compare.hpp"
#include "attest/oracles/keep_rate.hpp"
#include "attest/oracles/missing_rounding.hpp"
#include "attest/oracles/probes/mask_probe.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/hash.hpp"
#include "attest/reference/support/stopwatch.hpp"

namespace attest {
namespace {

std::string_view describe(Schedule schedule) {
  constexpr auto kNames = std::to_array<std::string_view>({"fair", "ascending", "descending", "shuffled"});
  return kNames.at(static_cast<size_t>(schedule));
}

// False if the run stopped early.
bool has_outputs(const RunReport& report) {
  return !report.is_aborted && std::ranges::none_of(report.diagnostics, [](const Diagnostic& diagnostic) {
    return diagnostic.verdict == Verdict::Unjudged || nature_of(diagnostic.kind) == Nature::Stop;
  });
}

const Diagnostic* find_limit(const RunReport& report) {
  const auto found = std::ranges::find(report.diagnostics, Verdict::Unjudged, &Diagnostic::verdict);
  return found != report.diagnostics.end() ? &*found : nullptr;
}

// One routed problem on its way to a verdict.
class Trial {
 public:
  Trial(const Rig& rig, const Problem& problem, const Route& route, const Scrutiny& scrutiny, const StoredData* stored,
        Outcome& outcome)
      : rig_(rig), problem_(problem), route_(route), scrutiny_(scrutiny), stored_(stored), outcome_(outcome) {
    if (!scrutiny.whole && stored == nullptr) sample_ = choose_sample(problem);
    outcome_.checked.sampled = !sample_.empty();
    // Each output exists twice while the GPU oracle is at work.
    if (outcome_.checked.sampled && rig.gpu_oracle != nullptr && !has_own_mask() &&
        2 * footprint(problem) <= kMaxFootprint) {
      gpu_oracle_.emplace(*rig.gpu_oracle, rig.device, rig.threads);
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

    if (scrutiny_.keep_run)
      kept_ = std::make_shared<JudgedRun>(JudgedRun{problem_, route_.numerics, rows_to_run(), data_});
    RunReport report = execute(problem_, data_, Schedule::Fair, scrutiny_.sanitize);
    outcome_.checked.coverage = std::move(report.coverage);
    outcome_.findings = findings_from(report, problem_);
    outcome_.code = std::move(report.code);
    if (const Diagnostic* limit = find_limit(report)) throw Unsupported(limit->kernel + ": " + limit->message);
    outcome_.checked.orders = 1;
    outcome_.checked.sanitized = scrutiny_.sanitize && rig_.device.name() == "cpu" && !rig_.engine.computes_outputs();
    if (has_outputs(report)) {
      if (gpu_oracle_) consult_both_oracles();
      if (has_own_mask()) follow_own_mask();
      judge_outputs();
    }
    if (kept_) keep_run(report);
    if (has_outputs(report)) {
      outcome_.checked.all_orders = report.is_order_free;
      for (const Schedule schedule : scrutiny_.schedules) {
        if (!report.is_order_free) judge_schedule(schedule);
      }
      look_for_races();
      say_if_values_are_right();
    }
    charge(outcome_.seconds.judge);
  }

 private:
  void charge(double& account) { account += clock_.lap(); }
  OracleOptions oracle_options() const { return {.threads = rig_.threads, .sample = sample_}; }
  const std::string& kernel() const { return route_.kernels.front().name; }

  Sample rows_to_run() const { return gpu_oracle_ ? Sample() : sample_; }

  void keep_run(const RunReport& report) {
    kept_->after = data_;
    kept_->diagnostics = report.diagnostics;
    kept_->expected = expected_->outputs.empty() ? Expected{.sample = sample_} : *expected_;
    outcome_.run = kept_;
  }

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
    TensorData data = materialize(problem, rows_to_run(), rig_.threads, unused);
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
    RunOptions options = run_options(problem, schedule);
    options.threads = rig_.threads;
    options.sanitize = sanitize;
    RunReport report = rig_.engine.execute(problem, data, rows_to_run(), rig_.device, options);
    charge(outcome_.seconds.engine);
    return report;
  }

  // An output's value has no instruction of its own, so the case runs again to see which one stored it.
  void name_store(Finding& finding, Port port, int64_t element_offset, UnusedBytes unused, Schedule schedule) {
    const auto has_lines = [](const auto& launched) { return has_source_lines(*launched.second); };
    if (!scrutiny_.explain || rig_.device.name() != "cpu" || is_among(finding, outcome_.findings)) return;
    if (std::ranges::none_of(outcome_.code, has_lines)) return;
    TensorData data = make_inputs(problem_, unused);
    const Trace trace = trace_run(
        {.bytes = bytes_of(problem_.layout(port), element_offset), .max_stores = 1}, rig_.device, [&](Device& device) {
          rig_.engine.execute(problem_, data, rows_to_run(), device, run_options(problem_, schedule));
        });
    charge(outcome_.seconds.engine);
    add_last_store(trace, finding);
  }

  void add(Finding finding) {
    if (!is_among(finding, outcome_.findings)) outcome_.findings.push_back(std::move(finding));
  }

  Finding finding_of(const Mismatch& mismatch) const {
    return {Verdict::Fail, mismatch.kind, kernel(), std::string(name_of(mismatch.port)), mismatch.summary};
  }

  void add(const Mismatch& mismatch, const TensorData& data, FaultKind kind, const std::string& detail = "",
           UnusedBytes unused = UnusedBytes::Poison) {
    Finding finding = finding_of(mismatch);
    finding.kind = kind;
    finding.detail = detail;
    name_store(finding, mismatch.port, mismatch.element_offset, unused, Schedule::Fair);
    if (mismatch.index && scrutiny_.explain) {
      const bool may_be_rounding = kind == FaultKind::WrongValue && mismatch.ratio < kMostRoundingRatio;
      const auto rounding =
          may_be_rounding ? missing_rounding(problem_, *expected_, route_.numerics, data, mismatch.port) : std::nullopt;
      if (rounding) finding.detail += *rounding + '\n';
      finding.pictures = {error_picture(problem_, *expected_, route_.numerics, data, mismatch)};
    }
    add(std::move(finding));
  }

  // Some kernels replace NaN by 0, and int8 has none. Only on the executor does another run prove more than NaN does.
  bool may_come_from_poison(const Mismatch& mismatch) const {
    const bool is_repeatable = rig_.device.name() == "cpu" && !outcome_.code.empty();
    return mismatch.kind == FaultKind::WrongValue && (std::isnan(mismatch.actual) || is_repeatable);
  }

  void judge_outputs() {
    const Comparison comparison = compare(problem_, *expected_, route_.numerics, data_);
    outcome_.worst_ratio = comparison.worst_ratio;
    outcome_.checked.vacuous = comparison.vacuous;
    if (kept_) kept_->mismatches = comparison.mismatches;
    for (const auto& [port, tensor] : expected_->outputs) {
      if (std::ranges::count(comparison.vacuous, port) == 0) outcome_.checked.outputs.push_back(port);
    }
    if (scrutiny_.digest) outcome_.digest = digest_of_outputs(data_);

    first_run_ = outcome_.findings;
    for (const Mismatch& mismatch : comparison.mismatches) first_run_.push_back(finding_of(mismatch));
    const bool may_leak =
        stored_ == nullptr && !has_own_mask() &&
        std::ranges::any_of(comparison.mismatches, [&](const Mismatch& each) { return may_come_from_poison(each); });
    if (!may_leak || !judge_without_poison(comparison)) {
      for (const Mismatch& mismatch : comparison.mismatches) add(mismatch, data_, mismatch.kind);
    }
    if (scrutiny_.explain && stored_ == nullptr && !has_own_mask()) explain_mask();
  }

  // A result that varies is known by the race behind it, which only the sanitizers see.
  void look_for_races() {
    if (scrutiny_.sanitize || std::ranges::count(outcome_.findings, FaultKind::Nondeterministic, &Finding::kind) == 0) {
      return;
    }
    TensorData data = make_inputs(problem_, UnusedBytes::Poison);
    for (Finding& finding : findings_from(execute(problem_, data, Schedule::Fair, true), problem_)) {
      if (finding.kind == FaultKind::Race) add(std::move(finding));
    }
  }

  // A timing hazard reads like a failure unless it says this.
  void say_if_values_are_right() {
    const auto is_wrong_output = [](const Finding& finding) {
      const Nature nature = nature_of(finding.kind);
      return finding.verdict == Verdict::Fail && (nature == Nature::Result || nature == Nature::Leak);
    };
    if (!outcome_.checked.vacuous.empty() || std::ranges::any_of(outcome_.findings, is_wrong_output)) return;
    for (Finding& finding : outcome_.findings) {
      if (finding.verdict != Verdict::Hazard || nature_of(finding.kind) != Nature::Timing) continue;
      finding.detail += "the values are right in this run; on hardware only timing protects them\n";
    }
  }

  // NaN that leaks from unused bytes covers whatever else is wrong with an output, so the outputs are judged again
  // with zeros there. False if that run did not finish.
  bool judge_without_poison(const Comparison& poisoned) {
    TensorData data = make_inputs(problem_, UnusedBytes::Zero);
    if (!has_outputs(execute(problem_, data, Schedule::Fair))) return false;
    if (scrutiny_.digest) outcome_.digest += digest_of_outputs(data);
    const std::vector<Mismatch> remaining = compare(problem_, *expected_, route_.numerics, data).mismatches;
    for (const Mismatch& mismatch : poisoned.mismatches) {
      const auto again = std::ranges::find_if(
          remaining, [&](const Mismatch& each) { return each.port == mismatch.port && each.kind == mismatch.kind; });
      const bool stays = again != remaining.end();
      if (!may_come_from_poison(mismatch) ||
          (stays && (std::isnan(mismatch.actual) ? std::isnan(again->actual) : again->summary == mismatch.summary))) {
        add(mismatch, data_, mismatch.kind);
        continue;
      }
      if (stays) add(*again, data, again->kind, "with zeros in the unused input bytes\n", UnusedBytes::Zero);
      add(mismatch, data_, FaultKind::PaddingLeak,
          fmt::format("the {} goes away when the unused input bytes hold zeros\n",
                      std::isnan(mismatch.actual) ? "NaN" : "value"));
    }
    return true;
  }

  // Probes read the mask from O or dV.
  void explain_mask() {
    const std::string_view shown_by = name_of(problem_.is_backward() ? Port::DV : Port::O);
    std::vector<Finding*> wrong;
    for (Finding& finding : outcome_.findings) {
      if (finding.kind != FaultKind::WrongValue) continue;
      wrong.insert(finding.site == shown_by ? wrong.begin() : wrong.end(), &finding);
    }
    if (wrong.empty()) return;
    const auto mask = diagnose_mask(problem_.spec, [&](const Problem& probe) { return run_probe(probe); });
    if (!mask) return;
    Finding& finding = *wrong.front();
    finding.kind = FaultKind::WrongMask;
    finding.detail = fmt::format("{}\n{}{}", finding.summary, finding.detail, mask->drawing);
    finding.summary = mask->summary;
    finding.pictures.push_back(mask_picture(mask->picture));
  }

  std::string digest_of_outputs(const TensorData& data) const {
    Hasher hasher;
    for (const Port port : problem_.ports(Role::Output)) hash_content(data.at(problem_.layout(port).uid), hasher);
    return hasher.hex();
  }

  std::optional<TensorData> run_probe(const Problem& probe) {
    // A probe of another kernel would say nothing about this one.
    const Routing routing = rig_.engine.route(probe);
    const auto* route = std::get_if<Route>(&routing);
    if (route == nullptr || route->kernels.front().name != kernel() || !sample_.empty()) return std::nullopt;
    TensorData data = make_inputs(probe, UnusedBytes::Zero);
    if (!has_outputs(execute(probe, data, Schedule::Fair))) return std::nullopt;
    return data;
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
    if (find_limit(report) != nullptr) return;
    ++outcome_.checked.orders;

    // Only the executor has unfair schedules. Elsewhere this was simply a second run.
    const bool unfair = rig_.device.name() == "cpu" && !rig_.engine.computes_outputs() && schedule != Schedule::Fair;
    const std::string when =
        unfair ? fmt::format("when waves and workgroups run in {} order", describe(schedule)) : "on a second run";
    const auto varying = [&](const Finding& finding) {
      return Finding{.verdict = unfair ? Verdict::Hazard : Verdict::Fail,
                     .kind = FaultKind::Nondeterministic,
                     .kernel = finding.kernel,
                     .site = finding.site,
                     .summary = fmt::format("{}: {}", when, finding.summary),
                     .detail = finding.detail,
                     .source = finding.source};
    };
    const auto is_new = [&](const Finding& finding) {
      return finding.verdict == Verdict::Fail && !compare_findings(first_run_, {&finding, 1}).added.empty();
    };
    for (const Finding& finding : findings_from(report, problem_)) {
      if (is_new(finding)) add(varying(finding));
    }
    if (!has_outputs(report)) return;
    for (const Mismatch& each : compare(problem_, *expected_, route_.numerics, data_).mismatches) {
      if (!is_new(finding_of(each))) continue;
      Finding finding = varying(finding_of(each));
      name_store(finding, each.port, each.element_offset, UnusedBytes::Poison, schedule);
      add(std::move(finding));
    }
    for (const Port port : problem_.ports(Role::Output)) {
      const Layout& layout = problem_.layout(port);
      if (!problem_.attributes().deterministic || earlier.at(layout.uid) == data_.at(layout.uid)) continue;
      Finding finding{Verdict::Fail, FaultKind::Nondeterministic, kernel(), std::string(name_of(port)),
                      fmt::format("{} changes {}, though the graph asks for determinism", name_of(port), when)};
      const int64_t changed = first_changed_element(layout, earlier.at(layout.uid), data_.at(layout.uid));
      name_store(finding, port, changed, UnusedBytes::Poison, schedule);
      add(std::move(finding));
    }
  }

  const Rig& rig_;
  const Problem& problem_;
  const Route& route_;
  const Scrutiny& scrutiny_;
  const StoredData* stored_;
  Outcome& outcome_;
  Stopwatch clock_;
  Sample sample_;
  std::optional<GpuOracle> gpu_oracle_;
  TensorData data_;
  std::vector<Finding> first_run_;  // as it showed them, before any was told apart as a leak
  Expected computed_;
  const Expected* expected_ = nullptr;
  std::shared_ptr<JudgedRun> kept_;
};

}  // namespace

RunOptions run_options(const Problem& problem, Schedule schedule) {
  return {.placement = problem.spec.placement, .seed = problem.spec.seed, .schedule = schedule};
}

void run_trial(const Rig& rig, const Problem& problem, const Route& route, const Scrutiny& scrutiny,
               const StoredData* stored, Outcome& outcome) {
  Trial(rig, problem, route, scrutiny, stored, outcome).run();
}

}  // namespace attest
