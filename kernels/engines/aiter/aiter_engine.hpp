// AITER's prebuilt attention kernels, launched as AITER launches them (docs/aiter.md).
#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "attest/kernels/engine.hpp"

namespace attest {

// `dir` is AITER's hsa/ folder. Throws InputError if it is not one, if a table is malformed, or if a code object
// that a table names is missing.
std::unique_ptr<Engine> open_aiter_engine(const std::filesystem::path& dir, const std::string& arch);

}  // namespace attest
