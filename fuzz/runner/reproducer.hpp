// The script that stands for a case of host code where there is no attest. See docs/host-code.md.
#pragma once

#include <filesystem>
#include <string>

#include "attest/kernels/engine.hpp"

namespace attest {

// Beside the case. With its two dots it replaces no module of the user's, and hides none from an import.
std::filesystem::path reproducer_path(std::filesystem::path case_path);

// Returns whether the engine has one for the case. If not, an earlier one is removed. `seen` says what went wrong.
bool save_reproducer(const std::filesystem::path& path, const Case& spec, const Engine& engine,
                     const std::string& seen);

}  // namespace attest
