// The engine "reference": the whole contract in fp64, on gfx942, gfx950 and sm_90. See docs/gpu.md.
#pragma once

#include <memory>
#include <string>

#include "attest/kernels/engine.hpp"

namespace attest {

// Throws Unsupported in a build without device code.
std::unique_ptr<Engine> open_reference_engine(const std::string& arch);

}  // namespace attest
