// For the commands that take one case.
#pragma once

#include <fmt/format.h>

#include "attest/bundles/sources/case_source.hpp"
#include "attest/reference/support/error.hpp"

namespace attest::cli {

inline CaseEntry only_case_in(const std::string& path, const LoadOptions& options = {}) {
  std::vector<CaseEntry> entries;
  walk_cases({path}, options, [&](const CaseEntry& entry) { entries.push_back(entry); });
  if (entries.size() != 1) throw InputError(fmt::format("{}: holds {} cases; name one", path, entries.size()));
  return entries.front();
}

}  // namespace attest::cli
