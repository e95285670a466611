// Runs a program on the executor, and reports what its kernels do wrong.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <spawn.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>
#include <nlohmann/json.hpp>
#include <set>

#include "attest/fuzz/runner/device_findings.hpp"
#include "attest/kernels/rocm/environment.hpp"
#include "attest/kernels/rocm/mirror.hpp"
#include "attest/kernels/rocm/server.hpp"
#include "attest/kernels/rocm/wire.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/files.hpp"
#include "attest/reference/support/process_ending.hpp"
#include "commands.hpp"
#include "target_flags.hpp"
#include "text.hpp"

namespace attest::cli {
namespace {

// A program's loops need not follow the size of its buffers, as those of attention do.
constexpr uint64_t kLeastWaveBudget = uint64_t{1} << 28;
constexpr double kPollSeconds = 0.02;
constexpr int kEnvCannotRun = 126;
constexpr int kEnvCannotFind = 127;

struct RunFlags {
  std::vector<std::string> command;
  std::string arch = "gfx942";
  std::string report;
  MfmaFlag mfma;
  std::optional<int64_t> jobs;
  bool strict = false;
};

struct Sighting {
  Finding finding;
  int64_t first_launch = 0;  // counted from 1; 0 for a call that is no launch
  int64_t launches = 1;
};

class Supervisor final : public rocm::Handler {
 public:
  Supervisor(std::unique_ptr<Device> device, const RunOptions& options)
      : device_(std::move(device)), options_(options) {}

  std::optional<Diagnostic> launch(const rocm::Caller& caller, Launch launch) override {
    ++launches_;
    kernels_.insert(launch.code->name);
    rocm::Mirror mirror(caller.memory);
    for (const rocm::Block& block : caller.blocks) mirror.add(block, BufferId::tensor(static_cast<Uid>(block.serial)));
    std::optional<Diagnostic> gravest;
    for (Diagnostic& found : device_->run(mirror.bindings(), {&launch, 1}, options_).diagnostics) {
      if (found.kind == FaultKind::Uninitialised) {
        found.verdict = Verdict::Hazard;
        found.message += "; that is harmless only if the stored value is never used";
      }
      found.verdict == Verdict::Unjudged ? unjudged(launch.code->name + ": " + found.message) : add(launch, found);
      if (found.verdict != Verdict::Hazard && (!gravest || found.verdict < gravest->verdict)) gravest = found;
    }
    mirror.store();
    return gravest;
  }

  void lack(const std::string& what) override { unjudged("the HIP stand-in lacks " + what); }

  void misuse(const std::string& what) override {
    fmt::print(stderr, "attest: fail crash: {}\n", one_line(what));
    sightings_.push_back({{Verdict::Fail, FaultKind::Crash, "", "host", what}});
  }

  int64_t count(Verdict verdict) const {
    return std::ranges::count(sightings_, verdict, [](const Sighting& each) { return each.finding.verdict; });
  }
  int64_t launches() const { return launches_; }
  const std::set<std::string>& unjudged() const { return unjudged_; }

  std::string summary() const {
    return fmt::format("{} of {}: {}, {}{}", launches_ == 1 ? "1 launch" : fmt::format("{} launches", launches_),
                       reports::counted(std::ssize(kernels_), "kernel"),
                       reports::counted(count(Verdict::Fail), "failure"),
                       reports::counted(count(Verdict::Hazard), "hazard"),
                       unjudged_.empty() ? "" : fmt::format(", {} unjudged", unjudged_.size()));
  }

  Json to_json() const {
    Json json = {{"launches", launches_}, {"kernels", kernels_}, {"unjudged", unjudged_}, {"findings", Json::array()}};
    for (const Sighting& each : sightings_) {
      Json& finding = json["findings"].emplace_back(finding_to_json(each.finding));
      finding["first_launch"] = each.first_launch;
      finding["launches"] = each.launches;
    }
    return json;
  }

 private:
  void unjudged(const std::string& reason) {
    if (unjudged_.insert(reason).second) fmt::print(stderr, "attest: unjudged: {}\n", one_line(reason));
  }

  // Each instruction is reported once for each kind of finding.
  void add(const Launch& launch, const Diagnostic& diagnostic) {
    Finding finding = finding_in(launch.code.get(), diagnostic);
    finding.hash = launch.code->hash;
    const auto key = [](const Finding& each) { return std::tie(each.verdict, each.kind, each.hash, each.site); };
    const auto seen =
        std::ranges::find_if(sightings_, [&](const auto& each) { return key(each.finding) == key(finding); });
    if (seen != sightings_.end()) {
      ++seen->launches;
      return;
    }
    fmt::print(stderr, "attest: {} {} in {}, launch {}, grid ({}), block ({})\n  {}\n{}", name_of(finding.verdict),
               name_of(finding.kind), one_line(finding.kernel), launches_, fmt::join(launch.grid, ","),
               fmt::join(launch.block, ","), one_line(finding.summary), printable(indented(finding.detail, "    ")));
    sightings_.push_back({std::move(finding), launches_});
  }

  std::unique_ptr<Device> device_;
  RunOptions options_;
  int64_t launches_ = 0;
  std::set<std::string> kernels_;
  std::vector<Sighting> sightings_;
  std::set<std::string> unjudged_;
};

// Unlike an engine, it keeps attest's input, output and process group, so that it is used as if attest were not there.
pid_t start(const std::vector<std::string>& command) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (const std::string& word : command) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);
  pid_t child = 0;
  if (const int error = posix_spawnp(&child, arguments[0], nullptr, nullptr, arguments.data(), environ); error != 0) {
    throw InputError(fmt::format("{}: cannot start: {}", command.front(), std::strerror(error)));
  }
  return child;
}

Exit status_of(const Supervisor& supervisor, int ending, bool strict) {
  if (supervisor.count(Verdict::Fail) > 0 || (strict && supervisor.count(Verdict::Hazard) > 0)) return Exit::Finding;
  // A program that fails after it was refused a call says nothing about its kernels.
  if (!supervisor.unjudged().empty()) return Exit::Unjudged;
  const bool never_started = WIFEXITED(ending) && supervisor.launches() == 0 &&
                             (WEXITSTATUS(ending) == kEnvCannotRun || WEXITSTATUS(ending) == kEnvCannotFind);
  if (ending != 0) return never_started ? Exit::BadInput : Exit::Finding;
  return supervisor.launches() > 0 ? Exit::Clean : Exit::Unjudged;
}

Exit run(const RunFlags& flags, bool needs_launches) {
  const Architecture& arch = rocm::architecture_to_stand_in_for(flags.arch);
  Supervisor supervisor(open_device("cpu", flags.arch, {.exact_mfma = flags.mfma.is_exact()}),
                        {.threads = static_cast<int>(flags.jobs.value_or(available_cores())),
                         .sanitize = true,
                         .least_wave_budget = kLeastWaveBudget});
  rocm::Server server(arch);
  const pid_t child = start(rocm::in_environment(flags.command, arch, server.socket_name()));
  int ending = 0;
  while (waitpid(child, &ending, WNOHANG) == 0) server.serve(supervisor, kPollSeconds);

  Exit status = status_of(supervisor, ending, flags.strict);
  const bool is_idle = supervisor.launches() == 0 && supervisor.unjudged().empty() && status == Exit::Unjudged;
  if (is_idle && !needs_launches) return Exit::Clean;
  fmt::print(
      stderr, "attest: {}; the program {}\n",
      is_idle ? "no kernel was launched, so nothing was checked (to compile, add --setup)" : supervisor.summary(),
      describe_ending(ending));
  if (!flags.report.empty()) {
    Json json = {{"arch", flags.arch}, {"program", describe_ending(ending)}};
    json.update(supervisor.to_json());
    write_file(flags.report, pretty_json(json));
  }
  return status;
}

// For a program that found the stand-in by its search path alone, and has started attest itself.
Exit serve_standard_input() {
  const char* arch = std::getenv(rocm::kArchVariable);
  const std::string name = arch != nullptr && *arch != '\0' ? arch : RunFlags().arch;
  rocm::Server server(rocm::architecture_to_stand_in_for(name));
  Supervisor supervisor(open_device("cpu", name), {});
  std::signal(SIGINT, SIG_IGN);
  for (server.adopt(STDIN_FILENO); server.has_clients();) server.serve(supervisor, HUGE_VAL);
  return Exit::Clean;
}

}  // namespace

void declare_run(Command& root) {
  const auto flags = std::make_shared<RunFlags>();
  const auto is_setup = std::make_shared<bool>(false);
  Command command = root.subcommand("run", "Run a HIP or PyTorch program on the executor, with the sanitizers on",
                                    "  attest run --setup -- hipcc -g app.hip -o app\n"
                                    "  attest run -- ./app\n"
                                    "  attest run --arch gfx950 -- python -m pytest test_attention.py");
  command.option("COMMAND", flags->command, "The program and its arguments, after --", Need::Required);
  command.option("--arch", flags->arch, "gfx942 (default) or gfx950");
  flags->mfma.declare(command);
  command.option("--jobs", flags->jobs, 1, 4096, "Cores to use (default: all)");
  command.flag("--strict", flags->strict, "Exit 1 on a hazard too");
  command.flag("--setup", *is_setup, "The command only compiles or prepares, and need launch no kernel");
  command.option("--report", flags->report, "Write the findings to this file as JSON");
  command.action([flags, is_setup] { return run(*flags, !*is_setup); });
  root.hidden_subcommand("serve-standin").action(serve_standard_input);
}

}  // namespace attest::cli
