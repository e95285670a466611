// Names for a kernel's instructions that do not depend on their addresses.
#pragma once

#include <set>
#include <string>
#include <string_view>

#include "attest/fuzz/triage/finding.hpp"
#include "attest/kernels/listing.hpp"

namespace attest {

std::string_view mnemonic_of(std::string_view instruction);

// Waits and s_nop come and go as a kernel is tuned, so they are nobody's neighbours.
bool is_delay(std::string_view instruction);

// Either half of a mark is enough, so an instruction stays known when the code on one side of it is edited.
bool is_marked(const Landmark& landmark, const std::set<std::string>& marks);

// Empty if the code has no instruction there.
Landmark landmark_at(const CodeObject& code, uint64_t address);

}  // namespace attest
