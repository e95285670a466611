// The words in which every layer reports what it saw.
#pragma once

#include <optional>
#include <string_view>

namespace attest {

enum class Verdict { Pass, Fail, Hazard, Declined, Invalid, Unjudged };

enum class FaultKind {
  WrongValue,
  WrongMask,
  Unwritten,
  StrayWrite,
  PaddingLeak,
  OutOfBounds,
  MissingWait,
  Nondeterministic,
  Crash,
  Hang,
  Uninitialised,    // a register, LDS or workspace byte that nobody wrote reaches an output
  Race,             // two waves use the same bytes, and nothing orders them
  WaitState,        // two instructions are closer than the hardware allows
  BrokenClaim,      // the engine declined a graph that its support claims list
  AcceptedInvalid,  // the engine routed a graph that it could have refused statically
};

// What a kind of finding is about, which decides how two findings are matched and what can explain one.
enum class Nature {
  Result,   // an output is wrong
  Leak,     // an output is wrong only while the unused input bytes hold NaN
  Access,   // memory was touched that must not be
  Stop,     // the run did not finish, so nothing else is known of it
  Timing,   // an instruction is right only if another is quick enough
  Routing,  // the engine's answer is wrong, and nothing was run
};

Nature nature_of(FaultKind kind);

std::string_view name_of(Verdict verdict);
std::string_view name_of(FaultKind kind);
std::optional<Verdict> verdict_named(std::string_view name);
std::optional<FaultKind> fault_kind_named(std::string_view name);

}  // namespace attest
