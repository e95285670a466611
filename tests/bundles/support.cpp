#include "bundles/support.hpp"

#include <cstdlib>

#include "attest/reference/support/files.hpp"

namespace attest {

FolderTest::FolderTest() {
  std::string name = testing::TempDir() + "attest-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot make " + name);
  folder_ = name;
}

FolderTest::~FolderTest() { std::filesystem::remove_all(folder_); }

std::string FolderTest::write(const std::string& name, std::string_view content) const {
  write_file(path(name), content);
  return path(name);
}

std::vector<CaseEntry> entries_of(const std::string& path, const LoadOptions& options) {
  std::vector<CaseEntry> entries;
  walk_cases({path}, options, [&](const CaseEntry& entry) { entries.push_back(entry); });
  return entries;
}

LoadedCase load_one(const std::string& path, const LoadOptions& options) {
  const std::vector<CaseEntry> entries = entries_of(path, options);
  EXPECT_EQ(entries.size(), 1U);
  return entries.at(0).load();
}

std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const std::runtime_error& error) {
    return error.what();
  }
  return "";
}

testing::AssertionResult contains(const std::string& text, std::string_view part) {
  if (text.find(part) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << '"' << text << "\" lacks \"" << part << '"';
}

Blueprint small_blueprint(Features features) {
  return {.features = features,
          .batches = 3,
          .q_heads = 2,
          .k_heads = 2,
          .v_heads = 2,
          .max_queries = 5,
          .max_keys = 40,
          .qk_dim = 8,
          .v_dim = 4,
          .queries = {5, 0, 2},
          .keys = {17, 40, 3},
          .attributes = {.scale = 0.25F},
          .seed = 7};
}

}  // namespace attest
