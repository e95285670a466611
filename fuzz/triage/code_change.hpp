// How two builds of a kernel differ, instruction by instruction.
#pragma once

#include <map>
#include <set>

#include "attest/kernels/listing.hpp"

namespace attest {

struct CodeChange {
  // The address in head of each instruction of base that is still there, perhaps with other operands.
  std::map<uint64_t, uint64_t> moved_to;
  // Head's instructions that may do something else, and their blocks. Padding, more s_nop, a stronger wait and
  // registers that are renamed throughout change none.
  std::set<uint64_t> changed;
  std::map<size_t, uint64_t> changed_blocks;  // each with the address of its first change
};

CodeChange compare_code(const Listing& base, const Listing& head);

}  // namespace attest
