// What makes a program find the stand-in, and the folder around it, where it looks for ROCm.
#pragma once

#include <string>
#include <vector>

#include "attest/kernels/architecture.hpp"

namespace attest::rocm {

// `command`, prefixed so that it runs in that environment and reaches the server that listens on `socket`.
// Throws Unsupported if the folder is not installed.
std::vector<std::string> in_environment(const std::vector<std::string>& command, const Architecture& arch,
                                        const std::string& socket);

// The words that run a module of attest's Python package with $ATTEST_PYTHON, or python3.
std::vector<std::string> python_module(const std::string& module, std::vector<std::string> arguments = {});

// Throws InputError for a name that is not in the table.
const Architecture& architecture_to_stand_in_for(const std::string& name);

}  // namespace attest::rocm
