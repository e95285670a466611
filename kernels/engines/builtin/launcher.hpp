// From a routed problem to the kernel's arguments and grid.
#pragma once

#include "attest/kernels/engines/builtin/arguments.hpp"
#include "attest/kernels/engines/builtin/router.hpp"

namespace attest::builtin {

// Arguments before a device has placed the buffers: each Address holds a token that names its buffer.
struct Call {
  Arguments arguments{};
  Dim3 grid{};
};

inline constexpr Address kTicketsToken = ~Address{0};

Call prepare_call(const Problem& problem, const Dispatch& dispatch);

// Selects the fault's hook in the kernel, or makes its mistake here if a real one would lie in the launcher.
void plant(Fault fault, const Problem& problem, Call& call);

// Everything but the code object and the symbol.
Launch to_launch(const Problem& problem, const Call& call, const Sample& sample);

}  // namespace attest::builtin
