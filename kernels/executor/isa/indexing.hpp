// VGPR indexing: while it is on, M0 moves the registers of vector ALU instructions.
#pragma once

#include "attest/kernels/executor/wave.hpp"

namespace attest::executor {

// The result lives until the wave is started again.
const Instruction& indexed_form(Wave& wave);

// `wave.current` with the registers that it really uses. That is the one to check and to run.
inline const Instruction& with_indexed_registers(Wave& wave) {
  if (!wave.indexes_vgprs) [[likely]] {
    return *wave.current;
  }
  return indexed_form(wave);
}

}  // namespace attest::executor
