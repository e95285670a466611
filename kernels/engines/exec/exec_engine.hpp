// An engine in another process and any language, behind a JSON Lines protocol (docs/protocol.md).
#pragma once

#include <memory>
#include <string>

#include "attest/kernels/engine.hpp"

namespace attest {

// Starts `command` with /bin/sh. Throws InputError if it does not greet. After that, a crash, a hang or a garbled
// reply throws EngineFailure, and the next call starts the command again.
std::unique_ptr<Engine> open_exec_engine(const std::string& command, const std::string& arch);

}  // namespace attest
