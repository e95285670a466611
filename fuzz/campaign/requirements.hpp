// What a campaign must have judged to count as green: format "attest-require" (docs/formats.md).
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "attest/reference/feature.hpp"
#include "attest/reference/support/json.hpp"

namespace attest {

struct Requirements {
  std::optional<std::string> device;
  std::optional<std::string> arch;
  std::vector<std::string> kernels;  // patterns; each must match a kernel, and every match must have been judged
  Features features;
  int64_t min_cases = 1;  // for each kernel and feature
};

Requirements read_requirements(const JsonField& document);
Json requirements_to_json(const Requirements& requirements);

}  // namespace attest
