// The flags shared by every command that runs an engine.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "attest/fuzz/runner/target.hpp"
#include "attest/reference/cases/case.hpp"
#include "command.hpp"

namespace attest {
class Engine;
}

namespace attest::cli {

class MfmaFlag {
 public:
  void declare(Command& command);
  bool is_exact() const;

 private:
  std::string name_{mfma_name(false)};
};

class TargetFlags {
 public:
  void declare(Command& command);

  Target target() const;
  Options options(const Engine& engine) const;  // throws InputError for one that the engine does not list
  int jobs() const;

 private:
  std::string engine_;
  std::string arch_;
  std::string device_;
  std::string oracle_;
  MfmaFlag mfma_;
  std::vector<std::string> options_;
  std::optional<int64_t> jobs_;
};

// With its defaults filled in, so that a replay command or a record does not depend on the environment.
std::string engine_spelt_out(const std::string& given);

// The cores that this process may use.
int available_cores();

// The command that runs a case again, which has no path if the flags give it. Each of the `flags` starts with a space.
std::string replay_command(const std::string& case_path, const Target& target, const std::string& flags = "");

}  // namespace attest::cli
