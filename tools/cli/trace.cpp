// attest trace: who stored an element, and what that wave held on its way there.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "attest/fuzz/runner/trial.hpp"
#include "attest/reference/support/error.hpp"
#include "commands.hpp"
#include "only_case.hpp"
#include "reports/shown_finding.hpp"
#include "target_flags.hpp"
#include "text.hpp"
#include "trace_output.hpp"

namespace attest::cli {
namespace {

constexpr int64_t kDefaultLimit = 16;

struct TraceFlags {
  TargetFlags target;
  std::string path;
  std::string element;
  std::string at;
  std::string print;
  std::string wave;
  std::optional<int64_t> lane;
  std::optional<int64_t> limit;
  std::optional<int64_t> seed;
  bool all_lanes = false;
  bool older_left_bound = false;
  bool whole = false;
  bool json = false;
};

template <class Parse>
auto parse_flag(std::string_view flag, const std::string& text, Parse parse) {
  try {
    return parse(text);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", flag, error.what()));
  }
}

WaveId parse_wave(const std::string& text) {
  const std::vector<int64_t> numbers = parse_integers(text).value_or(std::vector<int64_t>());
  if (numbers.size() != 5 || std::ranges::any_of(numbers, [](int64_t each) { return each < 0 || each > INT32_MAX; })) {
    throw InputError(fmt::format("--wave: \"{}\" is not LAUNCH,X,Y,Z,WAVE, such as 0,3,1,0,2", text));
  }
  const auto axis = [&](size_t at) { return static_cast<uint32_t>(numbers[at]); };
  return {axis(0), {axis(1), axis(2), axis(3)}, static_cast<int>(numbers[4])};
}

TraceRequest request_from(const TraceFlags& flags) {
  const auto limit = static_cast<size_t>(flags.limit.value_or(kDefaultLimit));
  return {.wave = flags.wave.empty() ? std::nullopt : std::optional(parse_wave(flags.wave)),
          .breakpoints = parse_flag("--at", flags.at, parse_breakpoints),
          .watches = parse_flag("--print", flags.print, parse_watches),
          .max_stores = limit,
          .max_hits = limit};
}

Outcome judge(const TraceFlags& flags, Runner& runner) {
  const CaseEntry entry = only_case_in(flags.path, {.older_left_bound = flags.older_left_bound, .seed = flags.seed});
  LoadedCase loaded = entry.load();
  for (const auto& [name, value] : flags.target.options(runner.engine())) loaded.spec.options[name] = value;
  std::optional<StoredData> stored;
  if (loaded.inputs) stored = {std::move(*loaded.inputs), std::move(loaded.expected)};
  const Scrutiny scrutiny{.sanitize = true, .explain = false, .whole = flags.whole, .keep_run = true};
  Outcome outcome = runner.run(loaded.spec, scrutiny, stored ? &*stored : nullptr);
  if (outcome.verdict == Verdict::Invalid) throw InputError(fmt::format("{}: {}", entry.label, outcome.reason));
  const auto has_begun = [](const Diagnostic& each) { return each.address || each.kind != FaultKind::Crash; };
  if (outcome.run && !outcome.code.empty() && std::ranges::all_of(outcome.run->diagnostics, has_begun)) return outcome;
  throw Unsupported(fmt::format("{}: nothing to trace: {}: {}", entry.label, name_of(outcome.verdict),
                                outcome.findings.empty() ? outcome.reason : outcome.findings.front().summary));
}

// Every run of a case is the same, so each question gets a run of its own.
Trace run_again(const Runner& runner, const Outcome& outcome, const TraceRequest& request) {
  const JudgedRun& run = *outcome.run;
  TensorData data = run.before;
  return trace_run(request, runner.device(), [&](Device& device) {
    runner.engine().execute(run.problem, data, run.rows, device, run_options(run.problem));
  });
}

// Fills in the wave, the lane and the breakpoint that the subject suggests, where the user gave none.
void follow_subject(TraceResult& result) {
  auto& [subject, request, trace, lane] = result;
  std::optional<WaveId> wave;
  std::optional<uint64_t> address;
  if (!trace.stores.empty()) {
    // The first bad write is the one that was reported. An element holds what the last store left.
    const Store& store = subject->diagnostic ? trace.stores.front() : trace.stores.back();
    wave = store.by;
    address = store.instruction.address;
    if (request.wave.value_or(store.by) == store.by) lane = store.lane;
  } else if (subject && subject->diagnostic) {
    const Diagnostic& found = *subject->diagnostic;
    const auto launch = std::ranges::find(trace.launches, found.kernel, &TracedLaunch::kernel);
    wave = {static_cast<size_t>(launch - trace.launches.begin()), found.workgroup, found.wave};
    address = found.address;
  }
  if (!request.wave) request.wave = wave;
  if (!request.wave) throw InputError("--wave: name one, since no wave stored the element");
  if (request.breakpoints.empty() && !address) throw InputError("--at: name an instruction at which to look");
  if (request.breakpoints.empty()) request.breakpoints = {{fmt::format("{:#x}", *address), *address, *address}};
}

TraceResult investigate(const TraceFlags& flags, TraceResult result, const Runner& runner, const Outcome& outcome) {
  auto& [subject, request, trace, lane] = result;
  if (!subject && !request.wave) {
    throw Unsupported(fmt::format("{}: nothing to trace: its first run shows no fault; name an --element", flags.path));
  }
  if (subject) {
    trace = run_again(runner, outcome, {.bytes = subject->bytes, .max_stores = request.max_stores});
    request.bytes = subject->bytes;
  }
  if (request.bytes && !request.wave && request.breakpoints.empty() && request.watches.empty()) return result;
  follow_subject(result);
  trace = run_again(runner, outcome, request);
  if (!trace.wave_ran) {
    const WaveId& id = *request.wave;
    throw InputError(fmt::format("--wave: wave {} of workgroup ({}) never ran in launch {}; the plan has {} in all",
                                 id.wave, fmt::join(id.workgroup, ","), id.launch, trace.launches.size()));
  }
  if (flags.lane) lane = static_cast<int>(*flags.lane);
  if (flags.all_lanes) lane.reset();
  return result;
}

Exit run_trace(const TraceFlags& flags) {
  TraceResult result{.request = request_from(flags)};
  const auto element = flags.element.empty() ? std::nullopt : std::optional(parse_element(flags.element));
  const Target target = flags.target.target();
  if (target.device != "cpu") throw InputError("--device: only cpu, the executor, can be traced");
  Runner runner(target, flags.target.jobs());
  if (runner.engine().computes_outputs()) {
    throw Unsupported("nothing to trace: the engine computes its own outputs, and gives attest no kernel to run");
  }
  const Outcome outcome = judge(flags, runner);
  result.subject =
      element ? element_subject(*outcome.run, element->first, element->second) : gravest_subject(*outcome.run);
  result = investigate(flags, std::move(result), runner, outcome);
  if (flags.json) {
    Json json = {
        {"case", flags.path}, {"engine", target.engine}, {"arch", target.arch}, {"verdict", name_of(outcome.verdict)}};
    json.update(trace_to_json(result));
    fmt::print("{}", pretty_json(json));
  } else {
    fmt::print("{}the case's verdict is {}: {}\n", describe(result), name_of(outcome.verdict),
               one_line(reports::describe(reports::Venue{target})));
  }
  return outcome.verdict == Verdict::Fail ? Exit::Finding : is_judged(outcome.verdict) ? Exit::Clean : Exit::Unjudged;
}

}  // namespace

void declare_trace(Command& root) {
  const auto flags = std::make_shared<TraceFlags>();
  Command command =
      root.subcommand("trace", "Say which instruction stored an element, and print that wave's registers",
                      "  attest trace small.json --engine aiter --arch gfx950\n"
                      "  attest trace small.json --element o:0,1,17,3 --at 0x4678 --print 'v12,s[4:7],exec'");
  command.option("CASE", flags->path, "A case, a graph or a bundle", Need::Required);
  flags->target.declare(command);
  command.option("--element", flags->element, "Such as o:0,1,17,3 (default: a bad write, or else the worst element)");
  command.option("--at", flags->at, "Where to look: 0x4678,0x4700-0x4720,FILE:LINE (default: at the store)");
  command.option("--print", flags->print, "What to show there: v12,s[4:7],a3,exec,vcc,m0,scc,lds:0x100+64");
  command.option("--wave", flags->wave, "LAUNCH,X,Y,Z,WAVE to look at (default: the one that stored the element)");
  command.option("--lane", flags->lane, 0, 63, "The lane to show (default: the one that stored the element)");
  command.flag("--all-lanes", flags->all_lanes, "Show every lane");
  command.option("--limit", flags->limit, 1, 1000, "The most stores, and the most hits, to show (default: 16)");
  command.option("--seed", flags->seed, 0, INT64_MAX, "Other inputs, for a case that stores none");
  command.flag("--older-left-bound", flags->older_left_bound, "In hipDNN's files, left_bound L keeps L+1 keys");
  command.flag("--whole", flags->whole, "Run every row of a large case, not a sample");
  command.flag("--json", flags->json, "Print one JSON object");
  command.action([flags] { return run_trace(*flags); });
}

}  // namespace attest::cli
