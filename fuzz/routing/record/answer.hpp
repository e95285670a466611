// What an engine says to one request, and how two answers differ.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "attest/kernels/engine.hpp"

namespace attest::routing {

struct Answer {
  enum class Kind {
    Invalid,  // the request breaks the contract and was not sent
    Routed,
    Declined,
    Failed,       // the engine crashed, hung or talked nonsense
    Unsupported,  // it could not be asked, which is nobody's fault
  };

  Kind kind = Kind::Invalid;
  std::vector<RoutedKernel> kernels;
  std::string launch;  // launch_text; empty if the engine has no plans
  std::string cause;
  std::string detail;
  // A record of version 1 has neither of these.
  std::optional<Numerics> numerics;
  std::string scratch;  // a hash of what the scratch buffers hold at first

  bool routed() const { return kind == Kind::Routed; }
  std::string summary() const;  // the kernels' names, or the cause
};

// The cause of a failure that stands for the requests left once an engine has failed too often.
inline constexpr std::string_view kNotAsked = "not-asked";

Answer ask(const Engine& engine, const Problem& problem);

enum class Change {
  Unchanged,
  Gained,
  Lost,
  Rerouted,
  BinaryChanged,
  LaunchChanged,
  CauseChanged,
  WordingOnly,
  EngineFailed,
  NumericsChanged,
  NoHash,       // nothing else changed, but only a run can tell whether the kernel did
  FileChanged,  // not a request's
};
inline constexpr auto kChangeNames = std::to_array<std::string_view>(
    {"unchanged", "gained", "lost", "rerouted", "binary-changed", "launch-changed", "cause-changed", "wording-only",
     "engine-failed", "numerics-changed", "no-hash", "file-changed"});
inline std::string_view name_of(Change change) { return kChangeNames.at(static_cast<size_t>(change)); }

// Such requests share the verdict of their kernel.
inline bool is_about_binary(Change change) { return change == Change::BinaryChanged || change == Change::NoHash; }

Change classify(const Answer& base, const Answer& head);

// Of two answers with the same kernels, those whose hashes differ or are missing.
std::vector<std::string> changed_binaries(const Answer& base, const Answer& head);

// Names the first rounding that head declares and base does not pay for. Empty if there is none.
std::string looser_numerics(const Answer& base, const Answer& head);

}  // namespace attest::routing
