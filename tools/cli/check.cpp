#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "attest/bundles/sources/case_source.hpp"
#include "attest/fuzz/runner/runner.hpp"
#include "attest/fuzz/triage/traits.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/stopwatch.hpp"
#include "commands.hpp"
#include "progress.hpp"
#include "reports/campaign_report.hpp"
#include "results.hpp"
#include "target_flags.hpp"
#include "text.hpp"

namespace attest::cli {
namespace {

struct CheckFlags {
  TargetFlags target;
  std::vector<std::string> paths;
  std::optional<int64_t> seed;
  std::string claims_of;
  bool older_left_bound = false;
  bool expect_rejection = false;
  bool quick = false;
  bool whole = false;
  bool strict = false;
  bool json = false;
};

class Checker {
 public:
  explicit Checker(const CheckFlags& flags)
      : flags_(flags),
        results_{flags.target.target()},
        runner_(results_.target, flags.target.jobs()),
        options_(flags.target.options(runner_.engine())),
        scrutiny_(flags.quick ? Scrutiny() : Scrutiny::full()) {
    scrutiny_.whole = flags.whole;
  }

  Exit run() {
    const LoadOptions load{.older_left_bound = flags_.older_left_bound, .seed = flags_.seed};
    const SkipCounts skipped = walk_cases(flags_.paths, load, [&](const CaseEntry& entry) { check(entry); });
    progress_.clear();
    results_.wall_seconds = clock_.seconds();
    if (flags_.json) {
      Json json = results_to_json(results_);
      json["cases"] = std::move(cases_);
      json["skipped"] = {{"other_operations", skipped.other_operations}, {"unrelated_files", skipped.unrelated_files}};
      fmt::print("{}", pretty_json(json));
    } else {
      if (skipped.other_operations + skipped.unrelated_files > 0) {
        fmt::print("skipped {} graphs of other operations and {} unrelated files\n", skipped.other_operations,
                   skipped.unrelated_files);
      }
      fmt::print("{}", closing_line(results_));
    }
    const Counts& counts = results_.counts;
    const bool found = counts[Verdict::Fail] > 0 || (flags_.strict && counts[Verdict::Hazard] > 0);
    return found ? Exit::Finding : status_of_judging(counts);
  }

 private:
  void check(const CaseEntry& entry) {
    if (progress_.is_due())
      progress_.show(fmt::format("{}; checking {}", reports::describe_counts(results_.counts), entry.label));
    LoadedCase loaded;
    Outcome outcome;
    try {
      loaded = entry.load();
      outcome = judge(loaded);
    } catch (const InputError& error) {
      outcome = {.verdict = Verdict::Invalid, .reason = error.what()};
    } catch (const InvalidGraph& error) {
      outcome = {.verdict = Verdict::Invalid, .reason = error.what()};
    } catch (const Unsupported& error) {
      outcome = {.verdict = Verdict::Unjudged, .reason = error.what()};
    }
    ++results_.counts[outcome.verdict];
    results_.seconds += outcome.seconds;

    const size_t first_finding = results_.findings.size();
    for (const Finding& finding : outcome.findings) {
      const bool is_valid = finding.kind != FaultKind::AcceptedInvalid;
      results_.findings.push_back({finding, entry.label, is_valid ? describe(resolve(loaded.spec)) : "",
                                   replay_command(entry.label, results_.target, replay_flags()),
                                   gpu_replay_command(finding, entry.label, results_.target, replay_flags())});
    }
    if (flags_.json) return record(entry.label, outcome, loaded.notes);
    progress_.clear();
    print(entry.label, outcome, loaded.notes);
    for (size_t index = first_finding; index < results_.findings.size(); ++index) {
      fmt::print("{}", indented(describe(results_.findings[index]), "  "));
    }
    std::fflush(stdout);
  }

  Outcome judge(LoadedCase& loaded) {
    for (const auto& [name, value] : options_) loaded.spec.options[name] = value;
    if (loaded.expected_rejection || flags_.expect_rejection) return runner_.expect_rejection(loaded.spec);

    std::optional<StoredData> stored;
    if (loaded.inputs) stored = {std::move(*loaded.inputs), std::move(loaded.expected)};
    Outcome outcome = runner_.run(loaded.spec, scrutiny_, stored ? &*stored : nullptr);
    if (outcome.verdict == Verdict::Declined && is_claimed(loaded.claims)) {
      outcome.verdict = Verdict::Fail;
      outcome.findings = {
          {Verdict::Fail, FaultKind::BrokenClaim, claimant(), outcome.cause,
           fmt::format("claimed for {}, but declined [{}]: {}", results_.target.arch, outcome.cause, outcome.reason)}};
    }
    return outcome;
  }

  std::string claimant() const {
    const std::string& engine = results_.target.engine;
    return flags_.claims_of.empty() ? engine.substr(0, engine.find(':')) : flags_.claims_of;
  }

  bool is_claimed(const SupportClaims& claims) const {
    const auto found = claims.find(claimant());
    return found != claims.end() && found->second.contains(results_.target.arch);
  }

  std::string replay_flags() const {
    std::string text;
    for (const auto& [name, value] : options_) text += " --option " + shell_word(fmt::format("{}={}", name, value));
    if (flags_.seed) text += fmt::format(" --seed {}", *flags_.seed);
    if (!flags_.claims_of.empty()) text += " --claims-of " + shell_word(flags_.claims_of);
    if (flags_.older_left_bound) text += " --older-left-bound";
    if (flags_.expect_rejection) text += " --expect-rejection";
    if (flags_.whole) text += " --whole";
    return text;
  }

  void record(const std::string& label, const Outcome& outcome, const std::vector<std::string>& notes) {
    cases_.push_back({{"case", label},
                      {"verdict", name_of(outcome.verdict)},
                      {"kernels", outcome.kernels},
                      {"cause", outcome.cause},
                      {"reason", outcome.reason},
                      {"sampled", outcome.sampled},
                      {"worst_ratio", json_number(outcome.worst_ratio)},
                      {"notes", notes}});
  }

  static void print(const std::string& label, const Outcome& outcome, const std::vector<std::string>& notes) {
    std::string line = label;
    if (outcome.verdict == Verdict::Pass && !outcome.kernels.empty()) {
      line += fmt::format(": {}, at most {:.0f}% of the bound", outcome.kernels.front(), 100 * outcome.worst_ratio);
    } else if (outcome.verdict == Verdict::Declined) {
      line += fmt::format(": [{}] {}", outcome.cause, outcome.reason);
    } else if (!is_judged(outcome.verdict)) {
      // An error from a reader starts with its file already.
      line = outcome.reason.starts_with(label) ? outcome.reason : fmt::format("{}: {}", label, outcome.reason);
    }
    if (outcome.sampled) line += " (a sample of the rows; --whole runs all)";
    for (const std::string& note : notes) line += "\n  note: " + note;
    fmt::print("{:<9}{}\n", name_of(outcome.verdict), printable(line));
  }

  const CheckFlags& flags_;
  Stopwatch clock_;
  Results results_;
  Runner runner_;
  Options options_;
  Scrutiny scrutiny_;
  Progress progress_;
  Json cases_ = Json::array();
};

}  // namespace

void declare_check(Command& root) {
  const auto flags = std::make_shared<CheckFlags>();
  Command command =
      root.subcommand("check", "Judge an engine on cases, hipDNN graphs, sweeps, bundles or folders of them",
                      "  attest check run/findings/ --engine aiter:aiter/hsa --arch gfx950\n"
                      "  attest check Small.json --engine aiter --option rounding=rtz");
  command.option("PATH", flags->paths, "Files or folders", Need::Required);
  flags->target.declare(command);
  command.option("--seed", flags->seed, 0, INT64_MAX, "Other inputs, for cases that store none");
  command.option("--claims-of", flags->claims_of, "The engine's name in support.json (default: its name here)");
  command.flag("--older-left-bound", flags->older_left_bound, "In hipDNN's files, left_bound L keeps L+1 keys");
  command.flag("--expect-rejection", flags->expect_rejection, "The graphs are invalid on purpose and must be refused");
  command.flag("--quick", flags->quick, "One run a case: no race or initialisation checks, no other schedules");
  command.flag("--whole", flags->whole, "Run every row of a large case, not a sample");
  command.flag("--strict", flags->strict, "Exit 1 on a hazard too");
  command.flag("--json", flags->json, "Print one JSON object");
  command.action([flags] { return Checker(*flags).run(); });
}

}  // namespace attest::cli
