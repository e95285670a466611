// Data-parallel primitives: which lane each lane of an instruction takes its first source from.
#pragma once

#include <array>
#include <cstdint>

#include "attest/kernels/executor/instruction.hpp"

namespace attest::executor {

struct DppRouting {
  const std::array<uint8_t, kLanes>& from;
  LaneMask fed;      // lanes whose source lane exists and is active; the others see 0
  LaneMask written;  // lanes that keep their result
};

DppRouting route_dpp(const Instruction& instruction, LaneMask exec);

}  // namespace attest::executor
