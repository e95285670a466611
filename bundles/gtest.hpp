// Runs a set of bundles against your own kernel, as GoogleTest cases (docs/bundles.md).
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cctype>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "attest/bundles/golden/bundle.hpp"
#include "attest/bundles/sources/case_source.hpp"
#include "attest/oracles/compare.hpp"

namespace attest {

// Reads the inputs in `data`, writes the outputs to it and says how it rounded. Returns nothing to decline.
using KernelUnderTest = std::function<std::optional<Numerics>(const Problem& problem, TensorData& data)>;

class BundleTest : public testing::Test {
 public:
  BundleTest(CaseEntry entry, KernelUnderTest kernel) : entry_(std::move(entry)), kernel_(std::move(kernel)) {}

  void TestBody() override {
    LoadedCase loaded = entry_.load();
    if (loaded.expected_rejection) GTEST_SKIP() << "the graph is invalid on purpose";
    Bundle bundle = as_bundle(std::move(loaded), 1);
    const std::optional<Numerics> numerics = kernel_(bundle.problem, bundle.data);
    if (!numerics) GTEST_SKIP() << "the kernel declines " << entry_.label;
    for (const Mismatch& mismatch : compare(bundle.problem, bundle.expected, *numerics, bundle.data).mismatches) {
      ADD_FAILURE() << entry_.label << ": " << name_of(mismatch.kind) << ": " << mismatch.summary;
    }
  }

 private:
  CaseEntry entry_;
  KernelUnderTest kernel_;
};

// Registers a test for each case below `paths`, which are as for `attest check`. Call it before RUN_ALL_TESTS(), or
// to initialise a static. Returns the number of tests; a set without cases becomes one test that fails.
inline size_t register_bundle_tests(const std::string& suite, const std::vector<std::string>& paths,
                                    const KernelUnderTest& kernel) {
  std::vector<CaseEntry> entries;
  walk_cases(paths, {}, [&](const CaseEntry& entry) { entries.push_back(entry); });
  if (entries.empty())
    entries.push_back({"", "empty", []() -> LoadedCase { throw std::runtime_error("no case was found"); }});
  for (const CaseEntry& entry : entries) {
    std::string name = entry.name.empty() ? "unnamed" : entry.name.string();
    std::replace_if(name.begin(), name.end(), [](unsigned char c) { return c < 0x80 && std::isalnum(c) == 0; }, '_');
    testing::RegisterTest(suite.c_str(), name.c_str(), nullptr, nullptr, __FILE__, __LINE__,
                          [entry, kernel]() -> BundleTest* { return new BundleTest(entry, kernel); });
  }
  return entries.size();
}

}  // namespace attest
