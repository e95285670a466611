// A wait-state fault in the words of a report.
#pragma once

#include <string>

#include "attest/kernels/device.hpp"
#include "attest/kernels/executor/program.hpp"

namespace attest::executor {

Diagnostic diagnose(const WaitStateFault& fault, const Program& program, const LoadedCode& code,
                    const std::string& kernel);

}  // namespace attest::executor
