#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>
#include <utility>

#include "attest/bundles/sources/case_source.hpp"
#include "attest/fuzz/runner/reproducer.hpp"
#include "attest/fuzz/runner/saved_outputs.hpp"
#include "attest/fuzz/shrinker/cuts.hpp"
#include "attest/fuzz/triage/known.hpp"
#include "attest/fuzz/triage/triage.hpp"
#include "attest/reference/cases/case_json.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/files.hpp"
#include "attest/reference/support/near_miss.hpp"
#include "attest/reference/support/stopwatch.hpp"
#include "commands.hpp"
#include "progress.hpp"
#include "reports/campaign_report.hpp"
#include "results.hpp"
#include "shape_flags.hpp"
#include "target_flags.hpp"
#include "text.hpp"

namespace attest::cli {
namespace {

struct CheckFlags {
  TargetFlags target;
  ShapeFlags shape;
  std::vector<std::string> paths;
  std::optional<int64_t> seed;
  std::string claims_of;
  std::string known;
  std::string save_outputs;
  std::string save_repro;
  std::string save_case;
  bool older_left_bound = false;
  bool expect_rejection = false;
  bool quick = false;
  bool whole = false;
  bool strict = false;
  bool json = false;
};

using reports::ShownFinding;

Json checked_to_json(const Checked& checked) {
  Json json = {{"outputs", Json::array()},       {"vacuous", Json::array()}, {"sampled", checked.sampled},
               {"sanitized", checked.sanitized}, {"orders", checked.orders}, {"all_orders", checked.all_orders},
               {"blocks", Json::object()}};
  for (const Port port : checked.outputs) json["outputs"].push_back(name_of(port));
  for (const Port port : checked.vacuous) json["vacuous"].push_back(name_of(port));
  for (const auto& [kernel, blocks] : checked.coverage) {
    json["blocks"][kernel] = {{"executed", std::ranges::count(blocks, true)}, {"of", blocks.size()}};
  }
  return json;
}

class Checker {
 public:
  explicit Checker(const CheckFlags& flags)
      : flags_(flags),
        target_(flags.target.target()),
        runner_(target_, flags.target.jobs()),
        triage_(flags.known.empty() ? std::vector<Cause>() : load_known(flags.known), runner_, target_.arch),
        results_{{target_, runner_.engine().library_version(), runner_.engine().computes_outputs()}},
        options_(flags.target.options(runner_.engine())),
        scrutiny_(flags.quick ? Scrutiny() : Scrutiny::full()) {
    scrutiny_.whole = flags.whole;
    if (!flags.save_repro.empty() && !runs_foreign_code(target_.engine)) {
      throw InputError(
          "--save-repro: only a library's own host code has scripts: python:FILE.py:NAME or aiter:CHECKOUT");
    }
  }

  Exit run() {
    std::vector<CaseEntry> entries;
    const SkipCounts skipped = find_cases(entries);
    for (size_t index = 0; index < entries.size(); ++index) {
      if (progress_.is_due()) {
        progress_.show(1.0 * index / entries.size(),
                       fmt::format("{}; checking {}", reports::describe_counts(results_.counts), entries[index].label));
      }
      check(entries[index]);
    }
    progress_.clear();
    results_.wall_seconds = clock_.seconds();
    check_claimant();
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
    return status_of(results_, flags_.strict || !flags_.known.empty(), is_complete_);
  }

 private:
  SkipCounts find_cases(std::vector<CaseEntry>& entries) const {
    if (flags_.paths.empty() == flags_.shape.spelt_out().empty()) {
      throw InputError("check: give either files, or a case as flags, such as --shape 1x8x2048x128 --causal");
    }
    if (flags_.paths.empty()) {
      entries.push_back(flags_.shape.entry(target_.arch, flags_.seed));
      if (flags_.save_case.empty()) return {};
      Case spec = entries.front().load().spec;
      spec.options = options_;
      write_file(flags_.save_case, pretty_json(case_to_json(spec)));
      return {};
    }
    if (!flags_.save_case.empty()) throw InputError("--save-case: it needs --shape");
    const LoadOptions load{.older_left_bound = flags_.older_left_bound, .seed = flags_.seed};
    return walk_cases(flags_.paths, load, [&](const CaseEntry& entry) { entries.push_back(entry); });
  }

  void check(const CaseEntry& entry) {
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
    // A known failure must not cover for what could not be checked beside it.
    is_complete_ = is_complete_ && outcome.checked.vacuous.empty() && !outcome.is_cut_short();
    const std::string saved = flags_.save_outputs.empty() ? "" : save(entry, outcome);

    const std::string seen = outcome.findings.empty() ? "" : outcome.findings.front().summary;
    const bool was_judged = outcome.verdict == Verdict::Pass || !outcome.findings.empty();
    const std::string script = was_judged ? save_script(entry, loaded.spec, seen) : "";

    const std::vector<ShownFinding> findings = triage(entry, loaded, outcome, script);
    results_.findings.insert(results_.findings.end(), findings.begin(), findings.end());
    if (flags_.json) return record(entry.label, outcome, loaded.notes, saved, script);
    progress_.clear();
    print(entry.label, outcome, loaded.notes);
    if (!saved.empty()) fmt::print("  tensors: {}\n", one_line(saved));
    if (!script.empty()) fmt::print("  script: {}\n", one_line(script));
    print(findings);
    std::fflush(stdout);
  }

  Outcome judge(LoadedCase& loaded) {
    for (const auto& [name, value] : options_) loaded.spec.options[name] = value;
    for (const auto& [engine, archs] : loaded.claims) claimants_.insert(engine);
    if (loaded.expected_rejection || flags_.expect_rejection) return runner_.expect_rejection(loaded.spec);
    std::optional<StoredData> stored;
    if (loaded.inputs) stored = {std::move(*loaded.inputs), std::move(loaded.expected)};
    Scrutiny scrutiny = scrutiny_;
    scrutiny.keep_run = !flags_.save_outputs.empty();
    scrutiny.only_route = loaded.is_only_routed;
    if (loaded.is_only_routed)
      loaded.notes.emplace_back(
          "its enforcement_level asks only that the engine accept it, so it was routed and not run");
    Outcome outcome = runner_.run(loaded.spec, scrutiny, stored ? &*stored : nullptr);
    if (outcome.verdict == Verdict::Declined && is_claimed(loaded.claims)) {
      const std::string summary =
          fmt::format("claimed for {}, but declined [{}]: {}", target_.arch, outcome.cause, outcome.reason);
      return {
          Verdict::Fail, {{Verdict::Fail, FaultKind::BrokenClaim, claimant(), outcome.cause, summary}}, outcome.cause};
    }
    return outcome;
  }

  static std::string unused_name(const CaseEntry& entry, std::set<std::string>& used) {
    const std::string stem = entry.name.empty() || entry.name.filename() == ".." ? "case" : entry.name.string();
    std::string name = stem;
    for (int copy = 2; !used.insert(name).second; ++copy) name = fmt::format("{}-{}", stem, copy);
    return name;
  }

  // Returns the file, or nothing if none was asked for or the engine has none.
  std::string save_script(const CaseEntry& entry, const Case& spec, const std::string& seen) {
    if (flags_.save_repro.empty()) return "";
    const auto path =
        reproducer_path(std::filesystem::path(flags_.save_repro) / (unused_name(entry, script_names_) + ".json"));
    return save_reproducer(path, spec, runner_.engine(), seen) ? path.string() : "";
  }

  // Returns the folder, or nothing if there was no run to save.
  std::string save(const CaseEntry& entry, Outcome& outcome) {
    const std::filesystem::path folder = std::filesystem::path(flags_.save_outputs) / unused_name(entry, saved_names_);
    save_outputs(outcome, folder);
    return std::exchange(outcome.run, nullptr) != nullptr ? folder.string() : "";
  }

  std::vector<ShownFinding> triage(const CaseEntry& entry, const LoadedCase& loaded, const Outcome& outcome,
                                   const std::string& script) {
    std::vector<ShownFinding> shown;
    const auto add = [&](const Finding& finding, const Case& spec, const std::string& id) {
      // A finding may be of the case without a known trigger.
      const std::string own = spec == loaded.spec ? script : save_script(entry, spec, finding.summary);
      shown.push_back(show(finding, flags_.paths.empty() ? "" : entry.label, spec, results_.venue,
                           {own, runner_.engine().runs_host_code(spec.options), replay_flags()}));
      shown.back().id = id;
      shown.back().known = !id.empty();
      if (const Cause* cause = triage_.find(id)) {
        shown.back().note = cause->note;
        shown.back().trigger = describe_triggers(*cause);
      }
    };
    if (outcome.findings.empty()) return shown;
    const auto problem = resolve_if_valid(loaded.spec);
    if (!problem) {
      for (const Finding& each : outcome.findings)
        add(each, loaded.spec, triage_.known_as(each, nullptr, outcome).value_or(""));
      return shown;
    }
    Explanation explanation = triage_.explain({*problem, outcome}, scrutiny_, !loaded.inputs);
    for (Unexplained& failure : explanation.unexplained) {
      for (Finding& finding : failure.findings) {
        if (!failure.removed.empty()) {
          finding.detail += fmt::format("in the case without the trigger of {}\n", fmt::join(failure.removed, " and "));
        }
        add(finding, failure.run.problem.spec, "");
      }
    }
    for (const auto& [id, finding] : explanation.known) add(finding, loaded.spec, id);
    return shown;
  }

  // A name that no support.json has would leave every claim unchecked.
  void check_claimant() const {
    const std::vector<std::string> names(claimants_.begin(), claimants_.end());
    if (claimants_.contains(claimant())) return;
    if (const auto meant = near_miss(claimant(), names)) {
      throw InputError(fmt::format("--claims-of: support.json has no \"{}\", but has {}", claimant(), *meant));
    }
    if (flags_.claims_of.empty()) return;
    throw InputError(fmt::format("--claims-of: no support.json names \"{}\"{}{}", claimant(),
                                 names.empty() ? "" : "; they name ", fmt::join(names, ", ")));
  }

  std::string claimant() const {
    const std::string& engine = target_.engine;
    return flags_.claims_of.empty() ? engine.substr(0, engine.find(':')) : flags_.claims_of;
  }

  bool is_claimed(const SupportClaims& claims) const {
    const auto found = claims.find(claimant());
    return found != claims.end() && found->second.contains(target_.arch);
  }

  std::string replay_flags() const {
    std::string text = flags_.shape.spelt_out();
    for (const auto& [name, value] : options_) text += " --option " + shell_word(fmt::format("{}={}", name, value));
    if (flags_.seed) text += fmt::format(" --seed {}", *flags_.seed);
    if (!flags_.claims_of.empty()) text += " --claims-of " + shell_word(flags_.claims_of);
    if (flags_.older_left_bound) text += " --older-left-bound";
    if (flags_.expect_rejection) text += " --expect-rejection";
    if (flags_.whole) text += " --whole";
    if (!flags_.known.empty()) text += " --known " + shell_word(flags_.known);
    return text;
  }

  void record(const std::string& label, const Outcome& outcome, const std::vector<std::string>& notes,
              const std::string& saved, const std::string& script) {
    const Checked& checked = outcome.checked;
    Json json = {{"case", label},
                 {"verdict", name_of(outcome.verdict)},
                 {"kernels", Json::array()},
                 {"cause", outcome.cause},
                 {"reason", outcome.reason},
                 {"sampled", checked.sampled},
                 {"worst_ratio", json_number(outcome.worst_ratio)},
                 {"checked", checked_to_json(checked)},
                 {"notes", notes}};
    for (const RoutedKernel& kernel : outcome.kernels) json["kernels"].push_back(kernel.name);
    if (!saved.empty()) json["tensors"] = saved;
    if (!script.empty()) json["script"] = script;
    cases_.push_back(std::move(json));
  }

  static void print(const std::string& label, const Outcome& outcome, const std::vector<std::string>& notes) {
    std::string line = label;
    if (outcome.verdict == Verdict::Pass && !outcome.kernels.empty()) {
      line +=
          fmt::format(": {}, at most {:.0f}% of the bound", outcome.kernels.front().name, 100 * outcome.worst_ratio);
    } else if (outcome.verdict == Verdict::Declined) {
      line += fmt::format(": [{}] {}", outcome.cause, outcome.reason);
    } else if (!outcome.reason.empty()) {
      // An error from a reader starts with its file already.
      line = outcome.reason.starts_with(label) ? outcome.reason : fmt::format("{}: {}", label, outcome.reason);
    }
    if (outcome.checked.sampled) line += " (a sample of the rows; --whole runs all)";
    fmt::print("{:<9}{}\n", name_of(outcome.verdict), one_line(line));
    for (const std::string& note : notes) fmt::print("  note: {}\n", one_line(note));
  }

  // One missing wait can show at a hundred instructions, and the first stands for them.
  static void print(const std::vector<ShownFinding>& findings) {
    for (auto first = findings.begin(); first != findings.end(); ++first) {
      const auto is_alike = [&](const ShownFinding& other) {
        const Finding& a = first->finding;
        const Finding& b = other.finding;
        return other.id == first->id &&
               (first->known || (a.is_at_instruction() && b.is_at_instruction() &&
                                 std::tie(a.verdict, a.kind, a.kernel) == std::tie(b.verdict, b.kind, b.kernel)));
      };
      if (std::any_of(findings.begin(), first, is_alike)) continue;
      ShownFinding shown = *first;
      shown.instructions = std::count_if(first, findings.end(), is_alike);
      const std::string known = fmt::format("known {} ({})", shown.id, name_of(shown.finding.kind));
      fmt::print("{}", indented(shown.known ? known + (shown.note.empty() ? "" : ": " + one_line(shown.note))
                                            : describe(shown),
                                "  "));
    }
  }

  const CheckFlags& flags_;
  Stopwatch clock_;
  Target target_;
  Runner runner_;
  Triage triage_;
  Results results_;
  Options options_;
  Scrutiny scrutiny_;
  Progress progress_;
  std::set<std::string> claimants_;
  std::set<std::string> saved_names_;
  std::set<std::string> script_names_;
  bool is_complete_ = true;
  Json cases_ = Json::array();
};

}  // namespace

void declare_check(Command& root) {
  const auto flags = std::make_shared<CheckFlags>();
  Command command =
      root.subcommand("check", "Judge an engine on cases, hipDNN graphs, sweeps, bundles or folders of them",
                      "  attest check --shape 1x8x2048x128 --causal --engine aiter:aiter/hsa\n"
                      "  attest check run/findings/ --engine aiter:aiter/hsa --arch gfx950\n"
                      "  attest check Small.json --engine aiter --option rounding=rtz");
  command.option("PATH", flags->paths, "Files or folders");
  flags->target.declare(command);
  flags->shape.declare(command);
  command.option("--save-case", flags->save_case, "Write the case of --shape to this file, for shrink and trace");
  command.option("--seed", flags->seed, 0, INT64_MAX, "Other inputs, for cases that store none");
  command.option("--claims-of", flags->claims_of, "The engine's name in support.json (default: its name here)");
  command.option("--known", flags->known, "A file of known causes; only other findings count, hazards included");
  command.option("--save-outputs", flags->save_outputs,
                 "A folder for each case's inputs, outputs, expected values and bounds, as .npy files");
  command.option("--save-repro", flags->save_repro,
                 "A folder for each case as a PyTorch script, if the engine is host code");
  command.flag("--older-left-bound", flags->older_left_bound, "In hipDNN's files, left_bound L keeps L+1 keys");
  command.flag("--expect-rejection", flags->expect_rejection, "The graphs are invalid on purpose and must be refused");
  command.flag("--quick", flags->quick, "One run a case: no race or initialisation checks, no other schedules");
  command.flag("--whole", flags->whole, "Run every row of a large case, not a sample");
  command.flag("--strict", flags->strict, "Exit 1 on a hazard too");
  command.flag("--json", flags->json, "Print one JSON object");
  command.action([flags] { return Checker(*flags).run(); });
}

}  // namespace attest::cli
