// The file of known causes: format "attest-known" (docs/known.md).
#pragma once

#include <filesystem>
#include <vector>

#include "attest/fuzz/triage/cause.hpp"

namespace attest {

std::vector<Cause> load_known(const std::filesystem::path& path);
void save_known(const std::filesystem::path& path, const std::vector<Cause>& causes);

// A finding of a known file of version 1, or of a campaign before version 3, as a cause.
Cause read_older_finding(const JsonField& field, std::optional<Case> example);

}  // namespace attest
