#pragma once

#include <stdexcept>
#include <string>

#include "attest/reference/verdict.hpp"

namespace attest {

// An engine that runs in another process crashed, hung or broke its protocol. It is the engine's fault, and the
// engine can be asked again.
class EngineFailure : public std::runtime_error {
 public:
  EngineFailure(FaultKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  FaultKind kind() const { return kind_; }  // Crash or Hang

 private:
  FaultKind kind_;
};

}  // namespace attest
