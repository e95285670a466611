// attest route record, attest route diff.
#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <future>
#include <nlohmann/json.hpp>
#include <set>

#include "attest/bundles/sources/case_source.hpp"
#include "attest/fuzz/runner/reproducer.hpp"
#include "attest/fuzz/triage/known.hpp"
#include "attest/reference/cases/case_json.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/files.hpp"
#include "attest/reference/support/parallel.hpp"
#include "commands.hpp"
#include "reports/route_report.hpp"
#include "target_flags.hpp"
#include "text.hpp"

namespace attest::cli {
namespace {

namespace fs = std::filesystem;
using routing::Answer;
using routing::Record;
using routing::RequestSpace;
using SpacePointer = std::shared_ptr<const RequestSpace>;

struct SweepFlags {
  std::string archs;
  std::string space;
  std::string out;
  std::optional<int64_t> jobs;
  bool json = false;

  void declare(Command& command) {
    command.option("--arch", archs, "Architectures, separated by commas (default: the record's, else gfx942)");
    command.option("--space", space, "A space file, a folder of graphs, or a record whose space to use");
    command.option("--jobs", jobs, 1, 4096, "Cores to use (default: all)");
    command.flag("--json", json, "Print one JSON object");
  }
  int threads() const { return static_cast<int>(jobs.value_or(available_cores())); }
};

struct RecordFlags : SweepFlags {
  std::string engine;
};

struct DiffFlags : SweepFlags {
  std::string base;
  std::string head;
  std::string device = "cpu";
  MfmaFlag mfma;
  std::string time;
  std::optional<int64_t> cases;
  std::string known;
  std::string approvals;
  bool expect_identical = false;
};

std::vector<std::string> parse_archs(const std::string& text) {
  if (text.empty()) return {Target().arch};
  std::vector<std::string> archs;
  for (size_t start = 0; start <= text.size(); start += archs.back().size() + 1) {
    const std::string arch = text.substr(start, text.find(',', start) - start);
    if (arch.empty() || std::count(archs.begin(), archs.end(), arch) > 0) {
      throw InputError(fmt::format("--arch: \"{}\" is not a list of different names, such as gfx942,gfx950", text));
    }
    archs.push_back(arch);
  }
  return archs;
}

SpacePointer space_of_graphs(const std::string& path) {
  std::vector<routing::NamedCase> cases;
  walk_cases({path}, {}, [&](const CaseEntry& entry) {
    try {
      cases.push_back({entry.name.generic_string(), entry.load().spec});
    } catch (const InvalidGraph& error) {
      fmt::print(stderr, "{}\n", printable(fmt::format("left out {}: {}", entry.label, error.what())));
    } catch (const Unsupported& error) {
      fmt::print(stderr, "{}\n", printable(fmt::format("left out {}: {}", entry.label, error.what())));
    }
  });
  return std::make_shared<const RequestSpace>(RequestSpace::of_cases(cases, path));
}

SpacePointer load_space(const std::string& path, int threads) {
  if (fs::is_directory(path)) return space_of_graphs(path);
  if (routing::is_record_file(path)) return routing::load_record(path, threads).space;
  return std::make_shared<const RequestSpace>(JsonField::load(path));
}

// Each engine is opened once: an external one may take seconds to start.
routing::EngineSource engines_named(const std::string& name) {
  auto opened = std::make_shared<std::map<std::string, std::shared_ptr<const Engine>>>();
  return [name, opened](const std::string& arch) {
    std::shared_ptr<const Engine>& engine = (*opened)[arch];
    if (!engine) engine = open_engine(name, arch);
    return engine;
  };
}

// The option values that every one of the engines takes on every architecture.
std::vector<OptionSpec> common_options(const std::vector<routing::EngineSource>& sources,
                                       const std::vector<std::string>& archs) {
  std::vector<OptionSpec> common = sources.front()(archs.front())->options();
  for (const routing::EngineSource& source : sources) {
    for (const std::string& arch : archs) {
      std::set<std::pair<std::string, std::string>> taken;
      for (const OptionSpec& option : source(arch)->options()) {
        for (const std::string& value : option.values) taken.emplace(option.name, value);
      }
      for (OptionSpec& option : common) {
        std::erase_if(option.values, [&](const std::string& value) { return !taken.contains({option.name, value}); });
      }
    }
  }
  return common;
}

SpacePointer choose_space(const SweepFlags& flags, const std::vector<routing::EngineSource>& sources,
                          const std::vector<std::string>& archs) {
  if (!flags.space.empty()) return load_space(flags.space, flags.threads());
  const std::vector<OptionSpec> options = common_options(sources, archs);
  std::vector<KernelProfile> profiles;
  for (const routing::EngineSource& source : sources) {
    for (const std::string& arch : archs) {
      for (KernelProfile& profile : source(arch)->profiles()) {
        // A value that one side would refuse as bad usage is left to the kernel's campaign.
        const auto is_common = [&](const auto& setting) {
          const auto option = std::ranges::find(options, setting.first, &OptionSpec::name);
          return option == options.end() || option->values.empty() ||
                 std::ranges::count(option->values, setting.second) > 0;
        };
        if (std::ranges::all_of(profile.options, is_common)) profiles.push_back(std::move(profile));
      }
    }
  }
  return std::make_shared<const RequestSpace>(routing::default_space(options, profiles));
}

Exit run_record(const RecordFlags& flags) {
  const std::string name = engine_spelt_out(flags.engine);
  const std::vector<std::string> archs = parse_archs(flags.archs);
  const routing::EngineSource engines = engines_named(name);
  const Record record = record_routes(name, engines, archs, choose_space(flags, {engines}, archs), flags.threads());
  routing::save_record(flags.out, record, flags.threads());
  std::array<int64_t, 5> counts{};
  bool serves_everywhere = true;
  for (const routing::Sweep& sweep : record.sweeps) {
    if (sweep.served() == 0) fmt::print(stderr, "attest: no request is served on {}\n", one_line(sweep.arch));
    serves_everywhere = serves_everywhere && sweep.served() > 0;
    for (const Answer& answer : sweep.answers) {
      if (++counts[static_cast<size_t>(answer.kind)] > 1 || answer.kind < Answer::Kind::Failed) continue;
      const std::string request = record.space->label(&answer - sweep.answers.data());
      fmt::print(stderr, "{}\n", one_line(fmt::format("first failure: {} {}: {}", sweep.arch, request, answer.detail)));
    }
  }
  const auto [invalid, routed, declined, failed, unjudged] = counts;
  if (flags.json) {
    const Json json = {
        {"routed", routed}, {"declined", declined}, {"failed", failed}, {"invalid", invalid}, {"unjudged", unjudged}};
    fmt::print("{}", pretty_json({{"record", flags.out}, {"counts", json}}));
  } else {
    fmt::print("{}: {} routed, {} declined, {} failed, {} invalid, {} unjudged\n", one_line(flags.out), routed,
               declined, failed, invalid, unjudged);
  }
  return failed > 0 ? Exit::Finding : unjudged > 0 || !serves_everywhere ? Exit::Unjudged : Exit::Clean;
}

// A record from a file, or an engine that has yet to be recorded.
struct Side {
  std::string name;
  std::optional<Record> record;
  routing::EngineSource engines;

  Side(const std::string& given, int threads) : name(given) {
    const bool looks_like_file = given.find(':') == std::string::npos && given.find_first_of("./") != std::string::npos;
    if (looks_like_file || routing::is_record_file(given)) {
      record = routing::load_record(given, threads);
      engines = routing::recorded_engine(*record, threads);
    } else {
      name = engine_spelt_out(given);
      engines = engines_named(name);
    }
  }
  Side(const Side&) = delete;
  Side& operator=(const Side&) = delete;
};

void complete_records(const DiffFlags& flags, Side& base, Side& head) {
  const std::optional<Record>& stored = base.record ? base.record : head.record;
  const std::vector<std::string> archs = stored && flags.archs.empty() ? stored->archs() : parse_archs(flags.archs);
  // A library may take seconds to import.
  const std::array sides{&base, &head};
  run_tasks(std::ssize(sides), flags.threads(), [&] {
    return [&](int64_t side) {
      if (!sides.at(side)->record) sides.at(side)->engines(archs.front())->profiles();
    };
  });
  const SpacePointer space =
      stored && flags.space.empty() ? stored->space : choose_space(flags, {base.engines, head.engines}, archs);
  // Side by side, since a library needs a process, and so an import, for each thread that asks it.
  const bool records_both = !stored && flags.threads() > 1;
  const auto record = [&](Side* side) {
    if (side->record) return;
    side->record = record_routes(side->name, side->engines, archs, space,
                                 records_both ? (flags.threads() + 1) / 2 : flags.threads());
  };
  std::future<void> of_head = std::async(records_both ? std::launch::async : std::launch::deferred, record, &head);
  record(&base);
  of_head.get();
  for (Side* side : sides) {
    if (side->record->space->text() != space->text()) {
      throw InputError(fmt::format("{}: records another space; record it again with --space {}", side->name,
                                   flags.space.empty() ? base.name : flags.space));
    }
    side->record->select(archs, side->name);
  }
}

reports::SavedWitness save_witness(const routing::Group& group, const fs::path& path, const Side& base,
                                   const Side& head, const reports::RouteReport& report) {
  using routing::Standing;
  if (!group.witness || !group.witness->spec) return {};
  save_case(path, *group.witness->spec);
  // The side that is wrong, else one that is right.
  for (const Standing standing : {Standing::Wrong, Standing::Right}) {
    const Side* side = group.witness->head.standing == standing   ? &head
                       : group.witness->base.standing == standing ? &base
                                                                  : nullptr;
    if (side == nullptr) continue;
    const Target target{
        .engine = side->record->engine, .arch = group.arch, .device = report.device, .exact_mfma = report.exact_mfma};
    const Case& spec = *group.witness->spec;
    const fs::path script = reproducer_path(path);
    const std::string& seen = (side == &head ? group.witness->head : group.witness->base).summary;
    // A record does not start its engine.
    const bool has_script =
        !routing::is_record_file(side->name) &&
        save_reproducer(script, spec, *side->engines(group.arch), standing == Standing::Wrong ? seen : "");
    return {path.string(), replay_command(path.string(), target), has_script ? script.string() : ""};
  }
  return {path.string(), ""};
}

void write_reports(const fs::path& out, reports::RouteReport& report, const Side& base, const Side& head) {
  const auto witness_path = [&](size_t index) { return out / "witnesses" / fmt::format("group-{}.json", index + 1); };
  for (size_t index = 0; fs::remove(witness_path(index)) || index < report.diff.groups.size(); ++index) {
    fs::remove(reproducer_path(witness_path(index)));
    if (index >= report.diff.groups.size()) continue;
    report.witnesses[index] = save_witness(report.diff.groups[index], witness_path(index), base, head, report);
  }
  write_file(out / "report.md", reports::route_markdown(report));
  write_file(out / "report.html", reports::route_html(report));
  write_file(out / "report.json", reports::route_json(report));
  write_file(out / "junit.xml", reports::route_junit(report));
}

// A misspelt device is bad usage. One that this machine lacks only leaves changes unverified.
void check_device_name(const std::string& device) {
  try {
    if (device != "cpu") open_device(device, Target().arch);
  } catch (const Unsupported& absent) {
    fmt::print(stderr, "{}\n", printable(absent.what()));
  }
}

Exit run_diff(const DiffFlags& flags) {
  routing::DiffSettings settings{.device = flags.device,
                                 .device_settings = {.exact_mfma = flags.mfma.is_exact()},
                                 .threads = flags.threads(),
                                 .expect_identical = flags.expect_identical,
                                 .archs_were_named = !flags.archs.empty()};
  if (flags.cases) settings.cases = *flags.cases;
  if (!flags.time.empty()) settings.seconds = parse_duration("--time", flags.time);
  if (!flags.known.empty()) settings.known = load_known(flags.known);
  if (!flags.approvals.empty()) settings.approvals = routing::read_approvals(JsonField::load(flags.approvals));
  settings.progress = [](const std::string& line) { fmt::print(stderr, "{}\n", one_line(line)); };
  const auto check_archs = [&](const std::vector<std::string>& archs) {
    for (const std::string& arch : archs) check_device_settings(flags.device, arch, settings.device_settings);
  };
  check_archs(parse_archs(flags.archs));
  check_device_name(flags.device);
  if (!flags.out.empty()) fs::create_directories(flags.out);
  Side base(flags.base, flags.threads());
  Side head(flags.head, flags.threads());
  if (base.record || head.record) settings.archs_were_named = true;
  complete_records(flags, base, head);
  check_archs(base.record->archs());  // a record may have brought others

  reports::RouteReport report{base.name, head.name, flags.device,
                              diff_routes({*base.record, base.engines}, {*head.record, head.engines}, settings)};
  report.exact_mfma = settings.device_settings.exact_mfma;
  report.witnesses.resize(report.diff.groups.size());
  if (!flags.out.empty()) write_reports(flags.out, report, base, head);
  fmt::print("{}", flags.json ? reports::route_json(report) : reports::route_text(report));
  return report.diff.blocked() ? Exit::Finding : report.diff.is_incomplete() ? Exit::Unjudged : Exit::Clean;
}

}  // namespace

void declare_route(Command& root) {
  Command route = root.subcommand("route", "Record which kernel serves which request, and gate changes to that");

  const auto recording = std::make_shared<RecordFlags>();
  Command record = route.subcommand("record", "Sweep a request space through an engine, with no device",
                                    "  attest route record --engine aiter:hsa --arch gfx942,gfx950 --out main.jsonl");
  record.option("--engine", recording->engine, "What to ask (default: aiter if $AITER_ASM_DIR is set, else builtin)");
  record.option("--out", recording->out, "The record to write", Need::Required);
  recording->declare(record);
  record.action([recording] { return run_record(*recording); });

  const auto diffing = std::make_shared<DiffFlags>();
  Command diff =
      route.subcommand("diff", "Compare two engines or records, and judge each change by running it",
                       "  attest route diff --base aiter:old/hsa --head aiter:hsa --arch gfx950 --out gate/\n"
                       "  attest route diff --base main.jsonl --head 'exec:./router' --expect-identical");
  diff.option("--base", diffing->base, "Before the change: an engine or a record", Need::Required);
  diff.option("--head", diffing->head, "After the change: an engine or a record", Need::Required);
  diff.option("--device", diffing->device, "Where witnesses run (default: cpu, the executor)");
  diffing->mfma.declare(diff);
  diff.option("--cases", diffing->cases, 1, 1 << 30, "The evidence that a changed kernel needs (default: 600)");
  diff.option("--time", diffing->time, "Stop fuzzing after this long; what then lacks evidence is unverified");
  diff.option("--known", diffing->known, "Known causes, which excuse what comes with a kernel that base did not use");
  diff.option("--approvals", diffing->approvals, "A file of accepted changes, with reasons");
  diff.flag("--expect-identical", diffing->expect_identical, "Block every change but one of wording");
  diff.option("--out", diffing->out, "A folder for report.md, report.json, junit.xml and the witnesses");
  diffing->declare(diff);
  diff.action([diffing] { return run_diff(*diffing); });
}

}  // namespace attest::cli
