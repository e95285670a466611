// A kernel's basic blocks, found without the disassembler, so that coverage can number those of every kernel in a
// module and still decode only the ones that are launched.
#pragma once

#include <vector>

#include "attest/kernels/executor/code_file.hpp"

namespace attest::executor {

// The code of a kernel and of the functions that it may call, by address.
std::vector<CodeRange> code_of(const CodeFile& file, size_t kernel);

// By address. Padding and other dead code is left out, so that full coverage can be reached.
std::vector<CodeRange> basic_blocks(const CodeFile& file, size_t kernel);

}  // namespace attest::executor
