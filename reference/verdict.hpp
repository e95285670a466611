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
  Race,             // unordered LDS accesses, or a barrier that only some waves reach
  BrokenClaim,      // the engine declined a graph that its support claims list
  AcceptedInvalid,  // the engine routed a graph that it could have refused statically
};

std::string_view name_of(Verdict verdict);
std::string_view name_of(FaultKind kind);
std::optional<Verdict> verdict_named(std::string_view name);
std::optional<FaultKind> fault_kind_named(std::string_view name);

}  // namespace attest
