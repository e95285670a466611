// Says what this build and this machine can do, by trying each part.
#include <fmt/format.h>

#include <cstdlib>
#include <nlohmann/json.hpp>

#include "attest/fuzz/runner/runner.hpp"
#include "attest/kernels/rocm/environment.hpp"
#include "attest/oracles/simd_level.hpp"
#include "attest/reference/cases/blueprint.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/json.hpp"
#include "attest/reference/support/process.hpp"
#include "commands.hpp"
#include "text.hpp"

namespace attest::cli {
namespace {

struct Part {
  std::string name;
  std::function<std::string()> probe;  // says what it found, or throws
  std::string remedy;
  bool essential = false;
};

std::string judge_a_case(const Target& target) {
  Runner runner(target);
  const std::string library = runner.engine().library_version();
  const std::string small_case = library.empty() ? "a small case" : "with " + library + ", a small case";
  const Outcome outcome = runner.run(build_case({.max_queries = 3, .max_keys = 70}));
  if (outcome.verdict != Verdict::Pass) {
    throw Unsupported(fmt::format("{} is {}: {}", small_case, name_of(outcome.verdict),
                                  outcome.findings.empty() ? outcome.reason : outcome.findings.front().summary));
  }
  return fmt::format("{} passes on {}", small_case, target.arch);
}

std::string judge_on_executor(const std::string& engine) {
  return judge_a_case({engine, "gfx942", "cpu"}) + "; " + judge_a_case({engine, "gfx950", "cpu"});
}

std::string find_shipped_files() {
  const std::filesystem::path folder =
      std::filesystem::read_symlink("/proc/self/exe").parent_path() / "../share/attest";
  return std::filesystem::exists(folder)
             ? "known causes, golden recipes and templates are in " + folder.lexically_normal().string()
             : "known causes, golden recipes and templates are in the checkout";
}

std::string count_aiter_kernels() {
  return fmt::format("{} kernels for gfx942 and {} for gfx950", open_engine("aiter", "gfx942")->profiles().size(),
                     open_engine("aiter", "gfx950")->profiles().size());
}

// What host code needs, as the Python that would run it sees things.
std::vector<Part> host_code_parts() {
  const auto failing = [](const std::string& why) { return [why]() -> std::string { throw Unsupported(why); }; };
  std::vector<Part> found;
#ifdef ATTEST_HAS_EXECUTOR
  constexpr double kSeconds = 60;
  try {
    ChildProcess python(rocm::in_environment(rocm::python_module("attest.rocm.needs"), kArchitectures.front(), ""));
    while (const auto line = python.receive_line(kSeconds)) {
      const size_t name_end = line->find('\t');
      std::string text = line->substr(line->find('\t', name_end + 1) + 1);
      Part& part = found.emplace_back(Part{line->substr(0, name_end), [text] { return text; }});
      if (line->compare(name_end + 1, 3, "yes") != 0) part.probe = failing(text);
    }
  } catch (const Unsupported& missing) {
    return {{"host code", failing(missing.what()), "install attest again"}};
  }
#endif
  if (!found.empty()) return found;
  return {
      {"host code", failing("it needs the device cpu and Python 3.11 or later"), "install it, or set ATTEST_PYTHON"}};
}

std::vector<Part> parts() {
  constexpr const char* kDeviceCode = "run tools/setup, which installs clang and LLVM 22, and build again";
  std::vector<Part> all{
      {"oracle", [] { return fmt::format("uses {}", name_of(simd_level())); }, "unset ATTEST_SIMD", true},
      {"files", find_shipped_files},
      {"device cpu", [] { return open_device("cpu", "gfx942")->name() + " is the executor"; }, kDeviceCode},
      {"engine builtin", [] { return judge_on_executor("builtin"); }, kDeviceCode},
      {"engine reference", [] { return judge_on_executor("reference"); }, kDeviceCode},
      {"engine aiter", count_aiter_kernels,
       "clone https://github.com/ROCm/aiter and set AITER_ASM_DIR to its hsa/ folder"},
      {"device hip", [] { return judge_a_case(choose_target("reference", "", "hip")); }, "see docs/gpu.md"},
      {"device cuda", [] { return judge_a_case(choose_target("reference", "", "cuda")); }, "see docs/gpu.md"},
      {"engine cudnn", [] { return judge_a_case(choose_target("cudnn", "sm_90", "cuda")); }, "see docs/gpu.md"},
  };
  std::ranges::move(host_code_parts(), std::back_inserter(all));
  return all;
}

Exit run_doctor(bool as_json) {
  Json json = {{"version", ATTEST_VERSION}, {"parts", Json::array()}};
  std::string text = "attest " ATTEST_VERSION "\n";
  Exit status = Exit::Clean;
  for (const Part& part : parts()) {
    bool works = true;
    std::string detail;
    try {
      detail = part.probe();
    } catch (const std::runtime_error& error) {
      works = false;
      detail = error.what();
      if (part.essential) status = Exit::Unjudged;
    }
    json["parts"].push_back(
        {{"name", part.name}, {"works", works}, {"detail", detail}, {"remedy", works ? "" : part.remedy}});
    text += fmt::format("{:<9}{:<18}{}\n", works ? "ok" : "missing", part.name, detail);
    if (!works && !part.remedy.empty()) text += fmt::format("{:27}to get it: {}\n", "", part.remedy);
  }
  fmt::print("{}", as_json ? pretty_json(json) : printable(text));
  return status;
}

}  // namespace

void declare_doctor(Command& root) {
  const auto as_json = std::make_shared<bool>(false);
  Command command =
      root.subcommand("doctor", "Say what this build and machine can do, and how to get the rest", "  attest doctor");
  command.flag("--json", *as_json, "Print one JSON object");
  command.action([as_json] { return run_doctor(*as_json); });
}

}  // namespace attest::cli
