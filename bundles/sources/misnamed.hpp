// Files and documents that a walk would pass over because of a slip in a name. Each check throws InputError for one.
#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>

#include "attest/reference/support/json.hpp"

namespace attest {

// For JSON that is no case, recipe file or graph.
void refuse_misspelt_document(const JsonField& document);

// Lists each folder once, however many graphs it holds.
class MisnamedFiles {
 public:
  // The file `prefix` + `name` may be absent, unless one of nearly that name holds a JSON object with `key`.
  void refuse_stand_in(const std::filesystem::path& folder, const std::string& prefix, const std::string& name,
                       std::string_view key);

 private:
  const std::set<std::string>& names_in(const std::filesystem::path& folder);

  std::map<std::filesystem::path, std::set<std::string>> listings_;
};

}  // namespace attest
