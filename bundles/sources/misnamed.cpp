#include "attest/bundles/sources/misnamed.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "attest/reference/support/error.hpp"
#include "attest/reference/support/near_miss.hpp"

namespace attest {
namespace {

namespace fs = std::filesystem;

bool resembles(std::string_view typed, const std::vector<std::string>& names, size_t most_edits = 2) {
  return std::ranges::count(names, typed) != 0 || near_miss(typed, names, most_edits);
}

bool has_key(const fs::path& file, std::string_view key) {
  try {
    return fs::is_regular_file(file) && JsonField::load(file).find(key);
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace

void refuse_misspelt_document(const JsonField& document) {
  if (!document.is_object()) return;
  const std::vector<std::string> formats{"attest-case", "attest-recipes"};
  int graph_keys = 0;
  for (const auto& [key, field] : document.members()) {
    graph_keys += resembles(key, {"nodes", "tensors", "io_data_type"}) ? 1 : 0;
    // One edit, because attest's other formats have similar names.
    if (!resembles(key, {"format"}) || !field.is_string() || !resembles(field.string(), formats, 1)) continue;
    refuse_near_misses(document, {"format"});
    field.fail(fmt::format("\"{}\" is no format{}", field.string(), did_you_mean(field.string(), formats)));
  }
  if (graph_keys >= 2) refuse_near_misses(document, {"nodes", "tensors", "io_data_type"});
}

const std::set<std::string>& MisnamedFiles::names_in(const fs::path& folder) {
  const auto [listing, is_new] = listings_.try_emplace(folder);
  if (!is_new) return listing->second;
  std::error_code unlistable;  // a file in such a folder can still be named
  for (const fs::directory_entry& entry : fs::directory_iterator(folder.empty() ? "." : folder, unlistable)) {
    listing->second.insert(entry.path().filename().string());
  }
  return listing->second;
}

void MisnamedFiles::refuse_stand_in(const fs::path& folder, const std::string& prefix, const std::string& name,
                                    std::string_view key) {
  const std::set<std::string>& names = names_in(folder);
  if (names.contains(prefix + name)) return;
  for (auto other = names.lower_bound(prefix); other != names.end() && other->starts_with(prefix); ++other) {
    // Four edits reach from "metadata" to "meta"; the content tells a slip from another file.
    if (!resembles(other->substr(prefix.size()), {name}, 4) || !has_key(folder / *other, key)) continue;
    throw InputError(fmt::format("{}: a file of this name is not read; did you mean \"{}{}\"?",
                                 (folder / *other).string(), prefix, name));
  }
}

}  // namespace attest
