// attest's own flash-attention kernel, and the host of its planted faults. See docs/builtin.md.
#pragma once

#include <memory>
#include <string>

#include "attest/kernels/engine.hpp"
#include "attest/kernels/engines/builtin/planted_faults.hpp"
#include "attest/kernels/engines/builtin/router.hpp"

namespace attest {

// `parameters` is "" or "fault=NAME". Throws InputError for anything else, and Unsupported if this build has no
// device code. For an architecture other than gfx942 and gfx950, the engine declines everything.
std::unique_ptr<Engine> open_builtin_engine(const std::string& parameters, const std::string& arch,
                                            builtin::Router router = builtin::default_router);

}  // namespace attest
