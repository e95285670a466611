#include <fmt/format.h>

#include <csignal>

#include "attest/fuzz/campaign/run_campaign.hpp"
#include "attest/fuzz/campaign/worker_messages.hpp"
#include "attest/reference/support/error.hpp"
#include "campaign_summary.hpp"
#include "commands.hpp"
#include "progress.hpp"
#include "target_flags.hpp"
#include "text.hpp"

namespace attest::cli {
namespace {

constexpr const char* kWorkerCommand = "fuzz-worker";

struct FuzzFlags {
  TargetFlags target;
  GateFlags gate;
  std::string out;
  std::string known;
  std::string corpus;
  std::string kernel;
  std::string space;
  std::string time;
  std::string shard;
  std::optional<int64_t> cases;
  std::optional<int64_t> seed;
  std::optional<int64_t> max_findings;
  bool resume = false;
  bool invalid = false;
  bool guidance = false;
  bool no_guidance = false;
};

volatile std::sig_atomic_t interrupted = 0;

void stop_on_signals() {
  for (const int number : {SIGINT, SIGTERM}) std::signal(number, [](int /*number*/) { interrupted = 1; });
}

Shard parse_shard(const std::string& text) {
  if (text.empty()) return {};
  const size_t slash = text.find('/');
  const auto index = parse_integer(text.substr(0, slash));
  const auto count = slash == std::string::npos ? std::nullopt : parse_integer(text.substr(slash + 1));
  if (!index || !count || *index < 0 || *index >= *count || *count > 1'000'000) {
    throw InputError(fmt::format("--shard: \"{}\" is not I/N with I from 0 to N-1", text));
  }
  return {*index, *count};
}

CampaignSettings settings_of(const FuzzFlags& flags) {
  CampaignSettings settings{.target = flags.target.target(),
                            .guidance = (flags.guidance || !flags.corpus.empty()) && !flags.no_guidance,
                            .invalid_graphs = flags.invalid};
  settings.generator.seed = flags.seed.value_or(0);
  settings.generator.kernel_pattern = flags.kernel;
  settings.generator.options = flags.target.options(*open_engine(settings.target.engine, settings.target.arch));
  if (!flags.space.empty()) settings.generator.space = read_space(JsonField::load(flags.space));
  return settings;
}

Exit run_fuzz(const FuzzFlags& flags) {
  if (!flags.cases && flags.time.empty()) throw InputError("fuzz: give --cases N or --time, such as --time 60s");
  Progress progress;
  CampaignRun run{.cases = flags.cases,
                  .max_findings = flags.max_findings,
                  .strict = flags.gate.strict,
                  .resume = flags.resume,
                  .known_path = flags.known,
                  .requirements = flags.gate.requirements(),
                  .corpus_path = flags.corpus,
                  .worker_command = {"/proc/self/exe", kWorkerCommand},
                  .jobs = flags.target.jobs()};
  if (!flags.time.empty()) run.seconds = parse_duration("--time", flags.time);
  std::optional<double> share_before;  // of a resumed campaign
  run.on_progress = [&](const Campaign& campaign) {
    const double share = std::max(run.seconds ? campaign.wall_seconds / *run.seconds : 0,
                                  run.cases ? 1.0 * campaign.next_case / *run.cases : 0);
    if (!share_before) share_before = share;
    if (progress.is_due()) {
      const int64_t fresh = campaign.count_new(Verdict::Fail) + campaign.count_new(Verdict::Hazard);
      progress.show(
          (share - *share_before) / (1 - *share_before),
          fmt::format("{}; {}", reports::counted(fresh, "new finding"), reports::describe_counts(campaign.counts)));
    }
    return interrupted == 0;
  };

  stop_on_signals();
  CampaignFolder folder(flags.out);
  const Campaign campaign = run_campaign(settings_of(flags), parse_shard(flags.shard), run, folder);
  progress.clear();
  return flags.gate.conclude(report_of(campaign, folder));
}

}  // namespace

void declare_fuzz(Command& root) {
  const auto flags = std::make_shared<FuzzFlags>();
  Command command = root.subcommand("fuzz", "Generate graphs, judge an engine on them, and shrink what fails",
                                    "  attest fuzz --engine aiter:aiter/hsa --arch gfx950 --time 60s --out run/\n"
                                    "  attest fuzz --engine builtin:fault=window-off-by-one --cases 500 --out run/");
  flags->target.declare(command);
  command.option("--out", flags->out, "The campaign's folder", Need::Required);
  command.option("--cases", flags->cases, 1, int64_t{1} << 50, "Stop after this many cases, over all shards");
  command.option("--time", flags->time, "Stop after this long, such as 90s, 10m or 8h");
  command.option("--max-findings", flags->max_findings, 1, INT32_MAX, "Stop after this many new, distinct failures");
  command.option("--seed", flags->seed, 0, INT64_MAX, "Chooses the cases (default: 0)");
  command.option("--kernel", flags->kernel, "Aim at the kernels whose names match this regular expression");
  command.option("--space", flags->space, "A file that limits types, sizes and features");
  command.option("--shard", flags->shard, "I/N: run every Nth case, from case I; I counts from 0");
  command.flag("--resume", flags->resume, "Carry on with the campaign in the folder, if there is one");
  command.flag("--invalid", flags->invalid, "Also send graphs that break one rule; the engine must refuse them");
  command.option("--known", flags->known, "A file of known causes; only other findings count, hazards included");
  command.flag("--guidance", flags->guidance,
               "Aim cases at the kernel's own comparisons, and breed from those that did something new");
  command.flag("--no-guidance", flags->no_guidance, "Draw each case from its number alone (default)");
  command.option("--corpus", flags->corpus, "Guide, keeping the corpus in this file from run to run");
  flags->gate.declare(command);
  command.action([flags] { return run_fuzz(*flags); });

  root.hidden_subcommand(kWorkerCommand).action([] {
    serve_tasks();
    return Exit::Clean;
  });
}

}  // namespace attest::cli
