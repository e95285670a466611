#include "target_flags.hpp"

#include <fmt/format.h>
#include <sched.h>

#include <algorithm>
#include <cstdlib>

#include "attest/fuzz/runner/runner.hpp"
#include "attest/reference/support/error.hpp"
#include "text.hpp"

namespace attest::cli {

void MfmaFlag::declare(Command& command) {
  command.option("--mfma", name_, "fast (default), or exact: the executor gives gfx942's matrix sums bit for bit");
}

bool MfmaFlag::is_exact() const {
  const std::optional<bool> exact = mfma_named(name_);
  if (!exact) throw InputError(fmt::format("--mfma: \"{}\" is neither fast nor exact", name_));
  return *exact;
}

void TargetFlags::declare(Command& command) {
  command.option("--engine", engine_, "What to test (default: aiter if $AITER_ASM_DIR is set, else builtin)");
  command.option("--arch", arch_, "gfx942, gfx950 or sm_90 (default: the device's; gfx942 on the executor)");
  command.option("--device", device_, "hip, cuda, or cpu, the executor (default: cpu; cuda for NVIDIA's engines)");
  command.option("--oracle", oracle_, "cpu (default), or gpu: the reference looks at every row of a large case");
  mfma_.declare(command);
  command.option("--option", options_, "An engine option as K=V; may be repeated");
  command.option("--jobs", jobs_, 1, 4096, "Cores to use (default: all)");
}

Target TargetFlags::target() const {
  if (!oracle_.empty() && oracle_ != "cpu" && oracle_ != "gpu") {
    throw InputError(fmt::format("--oracle: \"{}\" is neither cpu nor gpu", oracle_));
  }
  Target target = choose_target(engine_spelt_out(engine_), arch_, device_, mfma_.is_exact());
  if (!oracle_.empty()) target.oracle = oracle_;
  return target;
}

Options TargetFlags::options(const Engine& engine) const {
  const std::vector<OptionSpec> known = engine.options();
  Options options;
  for (const std::string& text : options_) {
    const size_t equals = text.find('=');
    if (equals == std::string::npos) throw InputError(fmt::format("--option: \"{}\" is not of the form K=V", text));
    const std::string name = text.substr(0, equals);
    if (std::none_of(known.begin(), known.end(), [&](const OptionSpec& option) { return option.name == name; })) {
      std::string names;
      for (const OptionSpec& option : known) names += " " + option.name;
      throw InputError(
          fmt::format("--option: the engine has no \"{}\"; it has{}", name, known.empty() ? " none" : names));
    }
    options[name] = text.substr(equals + 1);
  }
  check_option_values(engine, options);
  return options;
}

int TargetFlags::jobs() const { return static_cast<int>(jobs_.value_or(available_cores())); }

std::string engine_spelt_out(const std::string& given) {
  const char* aiter_folder = std::getenv("AITER_ASM_DIR");
  const bool has_aiter = aiter_folder != nullptr && *aiter_folder != '\0';
  if (has_aiter && (given.empty() || given == "aiter")) return fmt::format("aiter:{}", aiter_folder);
  return given.empty() ? "builtin" : given;
}

int available_cores() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

std::string replay_command(const std::string& case_path, const Target& target, const std::string& flags) {
  const std::string path =
      case_path.empty() ? "" : ' ' + shell_word(case_path.starts_with('-') ? "./" + case_path : case_path);
  return fmt::format("attest check{}{} --engine {} --arch {} --device {}{}{}", path, flags, shell_word(target.engine),
                     shell_word(target.arch), shell_word(target.device), target.oracle == "gpu" ? " --oracle gpu" : "",
                     target.exact_mfma ? " --mfma exact" : "");
}

}  // namespace attest::cli
