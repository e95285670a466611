// Where an instruction comes from, by a code object's DWARF.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "attest/kernels/launch.hpp"

namespace attest {

struct SourceFrame {
  std::string file;   // as the compiler was given it
  uint32_t line = 0;  // 0 where the compiler made the instruction up, or merged several lines into it
  std::string function;

  std::string place() const { return file + ":" + std::to_string(line); }
};

// The innermost frame first, then the calls that it was inlined into.
using SourceChain = std::vector<SourceFrame>;

// Both find nothing in an image that is not an ELF file, and in a build without the executor.
bool has_source_lines(const CodeObject& code);
SourceChain source_at(const CodeObject& code, uint64_t address);

// "FILE:LINE" of the innermost frame that has a line. Empty for an empty chain.
std::string place_of(const SourceChain& chain);
// One line of text for each frame.
std::string describe(const SourceChain& chain);

}  // namespace attest
