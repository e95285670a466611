// What a campaign must have judged to count as green: format "attest-require" (docs/formats.md).
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "attest/fuzz/campaign/campaign.hpp"

namespace attest {

struct Requirements {
  std::optional<std::string> device;
  std::optional<std::string> arch;
  std::vector<std::string> kernels;  // patterns; each must match a kernel, and every match must have been judged
  Features features;
  int64_t min_cases = 1;  // for each kernel and feature
};

Requirements load_requirements(const std::filesystem::path& path);

// A sentence for each that is not met. Shards missing from a merge are always one.
std::vector<std::string> unmet(const Requirements& requirements, const Campaign& campaign);

}  // namespace attest
