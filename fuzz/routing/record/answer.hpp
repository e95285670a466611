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
    Failed,  // the engine crashed, hung or talked nonsense
  };

  Kind kind = Kind::Invalid;
  std::vector<RoutedKernel> kernels;
  std::string launch;  // launch_text; empty if the engine has no plans
  std::string cause;
  std::string detail;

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
};
inline constexpr auto kChangeNames =
    std::to_array<std::string_view>({"unchanged", "gained", "lost", "rerouted", "binary-changed", "launch-changed",
                                     "cause-changed", "wording-only", "engine-failed"});
inline std::string_view name_of(Change change) { return kChangeNames.at(static_cast<size_t>(change)); }

Change classify(const Answer& base, const Answer& head);

// Of two answers with the same kernels, those whose hashes differ.
std::vector<std::string> changed_binaries(const Answer& base, const Answer& head);

}  // namespace attest::routing
