// attest shrink: the smallest case that shows what a given one shows.
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "attest/bundles/sources/case_source.hpp"
#include "attest/fuzz/runner/reproducer.hpp"
#include "attest/fuzz/triage/known.hpp"
#include "attest/fuzz/triage/reduction.hpp"
#include "attest/reference/cases/case_json.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/stopwatch.hpp"
#include "commands.hpp"
#include "only_case.hpp"
#include "results.hpp"
#include "target_flags.hpp"
#include "text.hpp"

namespace attest::cli {
namespace {

namespace fs = std::filesystem;

struct ShrinkFlags {
  TargetFlags target;
  std::string path;
  std::string out;
  std::string known;
  std::string kind;
  bool json = false;
};

fs::path output_path(const ShrinkFlags& flags, const CaseEntry& entry) {
  if (!flags.out.empty()) {
    std::error_code absent;
    if (!fs::equivalent(flags.out, flags.path, absent)) return flags.out;
    throw InputError(fmt::format("--out: {} is the case itself; name another file", flags.out));
  }
  const fs::path path = entry.name.stem().string() + ".shrunk.json";
  if (fs::exists(path)) throw InputError(fmt::format("{}: exists already; name a file with --out", path.string()));
  return path;
}

Exit run_shrink(const ShrinkFlags& flags) {
  const Stopwatch clock;
  const auto kind = fault_kind_named(flags.kind);
  if (!flags.kind.empty() && !kind)
    throw InputError(fmt::format("--kind: \"{}\" is not a kind of finding", flags.kind));
  const Target target = flags.target.target();
  Runner runner(target, flags.target.jobs());
  Triage triage(flags.known.empty() ? std::vector<Cause>() : load_known(flags.known), runner, target.arch);
  const CaseEntry entry = only_case_in(flags.path);
  const fs::path out = output_path(flags, entry);
  LoadedCase loaded = entry.load();
  for (const auto& [name, value] : flags.target.options(runner.engine())) loaded.spec.options[name] = value;

  const Run run{resolve(loaded.spec), runner.run(loaded.spec, Scrutiny::full())};
  Results results{{target, runner.engine().library_version(), runner.engine().computes_outputs()}};
  ++results.counts[run.outcome.verdict];
  for (const Unexplained& failure : triage.explain(run, Scrutiny::full()).unexplained) {
    for (const Finding& finding : failure.findings) {
      if (!results.findings.empty() || kind.value_or(finding.kind) != finding.kind) continue;
      const Reduced reduced = reduce(failure.run.problem, finding, runner, triage);
      save_case(out, reduced.spec);
      const fs::path script = reproducer_path(out);
      const bool has_script = save_reproducer(script, reduced.spec, runner.engine(), reduced.finding.summary);
      results.findings.push_back(
          show(reduced.finding, out.string(), reduced.spec, results.venue,
               {has_script ? script.string() : "", runner.engine().runs_host_code(reduced.spec.options)}));
    }
  }
  results.wall_seconds = clock.seconds();
  if (flags.json) fmt::print("{}", pretty_json(results_to_json(results)));
  if (results.findings.empty()) {
    throw Unsupported(fmt::format("{}: nothing to shrink: its verdict{} is {}, with no {} finding", entry.label,
                                  loaded.inputs ? " on seeded inputs" : "", name_of(run.outcome.verdict),
                                  kind ? name_of(*kind) : "new"));
  }
  if (!flags.json) fmt::print("{}wrote {}\n", describe(results.findings.front()), one_line(out.string()));
  return Exit::Finding;
}

}  // namespace

void declare_shrink(Command& root) {
  const auto flags = std::make_shared<ShrinkFlags>();
  Command command = root.subcommand("shrink", "Cut a failing case or graph down to the smallest that fails alike",
                                    "  attest shrink Large.json --engine aiter --arch gfx950 --out small.json");
  command.option("CASE", flags->path, "A case, a graph or a bundle", Need::Required);
  flags->target.declare(command);
  command.option("--out", flags->out, "The file to write (default: NAME.shrunk.json here)");
  command.option("--kind", flags->kind, "The kind of finding to keep (default: the most serious)");
  command.option("--known", flags->known, "A file of known causes, to pass over");
  command.flag("--json", flags->json, "Print one JSON object");
  command.action([flags] { return run_shrink(*flags); });
}

}  // namespace attest::cli
