#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "attest/bundles/sources/case_source.hpp"
#include "attest/reference/cases/blueprint.hpp"

namespace attest {

// Gives each test an empty folder.
class FolderTest : public testing::Test {
 protected:
  FolderTest();
  ~FolderTest() override;

  std::string path(const std::string& name) const { return (folder_ / name).string(); }
  std::string write(const std::string& name, std::string_view content) const;

 private:
  std::filesystem::path folder_;
};

std::vector<CaseEntry> entries_of(const std::string& path, const LoadOptions& options = {});
LoadedCase load_one(const std::string& path, const LoadOptions& options = {});

// The message of whatever `action` throws; empty if it does not.
std::string error_of(const std::function<void()>& action);

testing::AssertionResult contains(const std::string& text, std::string_view part);

// Three batches, two heads and a few short rows.
Blueprint small_blueprint(Features features = {});

}  // namespace attest
