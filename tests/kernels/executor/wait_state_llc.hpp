// Asks llc how many wait states it puts between two instructions.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "attest/kernels/architecture.hpp"

namespace attest::executor {

struct PairAnswer {
  std::string first;  // as assembly
  std::string second;
  int llvm = 0;
  int ours = 0;
  std::string_view rule;  // ours, if it needs any
};

bool has_llc();

// Instructions are in LLVM's MIR, with "v4", "a0:3" and "s2:3" for registers, and with MODE and EXEC implied.
std::vector<PairAnswer> ask_llc(Arch arch, const std::vector<std::pair<std::string, std::string>>& pairs);

}  // namespace attest::executor
