// Runs a set of bundles against your own kernel, as GoogleTest cases (docs/bundles.md).
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cctype>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "attest/bundles/golden/bundle.hpp"
#include "attest/bundles/golden/kernel_trial.hpp"

namespace attest {

class BundleTest : public testing::Test {
 public:
  BundleTest(CaseEntry entry, KernelUnderTest kernel, std::shared_ptr<bool> some_judged = std::make_shared<bool>())
      : entry_(std::move(entry)), kernel_(std::move(kernel)), some_judged_(std::move(some_judged)) {}

  void TestBody() override {
    const KernelTrial trial = try_kernel(entry_, kernel_);
    for (const std::string& failure : trial.failures) ADD_FAILURE() << entry_.label << ": " << failure;
    if (!trial.is_judged()) GTEST_SKIP() << entry_.label << ": " << trial.unjudged;
    *some_judged_ = true;
  }

 private:
  CaseEntry entry_;
  KernelUnderTest kernel_;
  std::shared_ptr<bool> some_judged_;
};

// The other tests may run in other processes, or not at all, so this one tries the cases itself if it must.
class SomeBundleIsJudged : public testing::Test {
 public:
  SomeBundleIsJudged(std::vector<CaseEntry> entries, KernelUnderTest kernel, bool known)
      : entries_(std::move(entries)), kernel_(std::move(kernel)), known_(known) {}

  void TestBody() override {
    if (known_) return;
    std::string reason = "no case was found";
    for (const CaseEntry& entry : entries_) {
      const KernelTrial trial = try_kernel(entry, kernel_);
      if (trial.is_judged()) return;
      reason = entry.label + ": " + trial.unjudged;
    }
    ADD_FAILURE() << "none of the " << entries_.size() << " cases was judged; " << reason;
  }

 private:
  std::vector<CaseEntry> entries_;
  KernelUnderTest kernel_;
  bool known_;
};

// Registers a test for each case below `paths`, which are as for `attest check`, and one more, SomeBundleIsJudged,
// that fails if all the others skip or there are none. Call it before RUN_ALL_TESTS(), or to initialise a static.
// Returns the number of cases.
inline size_t register_bundle_tests(const std::string& suite, const std::vector<std::string>& paths,
                                    const KernelUnderTest& kernel) {
  const auto add = [&](const std::string& name, const std::function<testing::Test*()>& make) {
    testing::RegisterTest(suite.c_str(), name.c_str(), nullptr, nullptr, __FILE__, __LINE__, make);
  };
  std::vector<CaseEntry> entries;
  walk_cases(paths, {}, [&](const CaseEntry& entry) { entries.push_back(entry); });
  const auto some_judged = std::make_shared<bool>(false);
  for (const CaseEntry& entry : entries) {
    std::string name = entry.name.empty() ? "unnamed" : entry.name.string();
    std::replace_if(name.begin(), name.end(), [](unsigned char c) { return c < 0x80 && std::isalnum(c) == 0; }, '_');
    add(name, [=] { return new BundleTest(entry, kernel, some_judged); });
  }
  add("SomeBundleIsJudged", [=] { return new SomeBundleIsJudged(entries, kernel, *some_judged); });
  return entries.size();
}

}  // namespace attest
