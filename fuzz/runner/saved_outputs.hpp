// A run's tensors as files that NumPy opens. docs/debugging.md describes them.
#pragma once

#include <filesystem>

#include "attest/fuzz/runner/outcome.hpp"

namespace attest {

inline constexpr uint64_t kMaxSavedBytes = uint64_t{2} << 30;  // for one case

// Replaces what an earlier call left in `folder`, and touches no other file. Without Outcome::run there is only the
// index. Throws InputError if a file cannot be written, or they would take over kMaxSavedBytes.
void save_outputs(const Outcome& outcome, const std::filesystem::path& folder);

}  // namespace attest
