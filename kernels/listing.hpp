// A code object's instructions as text.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "attest/kernels/launch.hpp"

namespace attest {

struct ListedInstruction {
  uint64_t address = 0;
  std::string text;                // a branch has only its mnemonic
  std::optional<uint64_t> target;  // of a branch
  std::optional<size_t> block;     // in RunReport::coverage; none if no path leads here
};

using Listing = std::vector<ListedInstruction>;

// In the order of the addresses. Empty if the executor cannot load the file, or this build has no executor.
// `arch` is needed only for an offload bundle that holds several.
Listing list_code(const CodeObject& code, std::string_view arch = {});

}  // namespace attest
