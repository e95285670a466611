#include "attest/kernels/engines/aiter/unreached.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "attest/reference/support/error.hpp"
#include "attest/reference/support/files.hpp"
#include "attest/reference/support/hash.hpp"

namespace attest::aiter {
namespace {

namespace fs = std::filesystem;

using Hashes = std::map<std::string, std::string>;

const std::set<std::string> kAttentionWords{"attention", "fav3", "fmha", "mha", "mla", "pa", "sage", "sdpa"};
const std::set<std::string> kSourceExtensions{".cpp", ".csv", ".cu",    ".cuh",  ".h",  ".hip",
                                              ".hpp", ".inc", ".jinja", ".json", ".py", ".s"};
constexpr std::array kSourceFolders{"aiter", "csrc", "3rdparty/composable_kernel/include/ck_tile/ops",
                                    "3rdparty/composable_kernel/example/ck_tile"};
// Every operator needs these two, which compile the tables and load the code objects.
constexpr const char* kTableCompiler = "codegen.py";
constexpr const char* kLoader = "csrc/include/aiter_hip_common.h";

// By whole words, so that "pa" is not found in "sparse".
bool names_attention(const fs::path& path) {
  std::string word;
  for (const unsigned char letter : path.generic_string() + '/') {
    if (std::isalnum(letter) != 0) {
      word += static_cast<char>(std::tolower(letter));
    } else if (kAttentionWords.contains(word) || word.ends_with("attn")) {
      return true;
    } else {
      word.clear();
    }
  }
  return false;
}

bool is_build_product(const fs::path& path) {
  const std::string name = path.filename().string();
  return name == "build" || name == "__pycache__" || name.starts_with('.');
}

std::string content_hash(const fs::path& file) {
  return fs::is_regular_file(file) ? Hasher().add(read_file(file)).hex() : "missing";
}

std::string joined(const std::multiset<std::string>& rows) {
  std::string text;
  for (const std::string& row : rows) text += '\n' + row;
  return text;
}

std::vector<fs::path> files_of(const fs::path& table, const TableRow& row) {
  const fs::path file = (table.parent_path() / row.text("co_name")).lexically_normal();
  const Dialect* dialect = find_dialect(table.parent_path().parent_path().string());
  if (dialect == nullptr || !dialect->has_forward_variants || table.parent_path().filename() != "fmha_v3_fwd")
    return {file};
  return {in_chip_folder(file, false), in_chip_folder(file, true)};
}

void add_architecture(const Tree& tree, const fs::path& arch, const std::set<std::string>& reached, Hashes& hashes) {
  std::map<fs::path, std::multiset<std::string>> rows_naming;
  const auto is_other_operator = [](const fs::path& path) { return !names_attention(*path.begin()); };
  for (const fs::path& below : files_below(tree.dir() / arch, is_other_operator)) {
    const fs::path name = arch / below;
    if (name.extension() == ".co") rows_naming.try_emplace(name);
    if (name.extension() != ".csv") continue;
    try {
      std::multiset<std::string> rows;
      for (const TableRow& row : read_table(tree.dir() / name)) {
        rows.insert(row.content());
        for (const fs::path& file : files_of(name, row)) rows_naming[file].insert(row.content());
      }
      if (arch != tree.arch()) hashes[name.generic_string()] = Hasher().add(joined(rows)).hex();
    } catch (const InputError&) {
      // No route needs this table, or the engine would not have opened. A change to it must still show.
      hashes[name.generic_string()] = content_hash(tree.dir() / name);
    }
  }
  for (const auto& [name, rows] : rows_naming) {
    if (reached.contains(name.generic_string())) continue;
    hashes[name.generic_string()] = Hasher().add(content_hash(tree.dir() / name)).add(joined(rows)).hex();
  }
}

void add_host_code(const fs::path& checkout, Hashes& hashes) {
  const auto add = [&](const fs::path& name) { hashes["../" + name.generic_string()] = content_hash(checkout / name); };
  for (const fs::path folder : kSourceFolders) {
    for (const fs::path& below : files_below(checkout / folder, is_build_product)) {
      if (kSourceExtensions.contains(below.extension().string()) && names_attention(below)) add(folder / below);
    }
  }
  if (fs::exists(checkout / kLoader)) add(kLoader);
}

}  // namespace

Hashes unreached_files(const Tree& tree, const std::set<std::string>& reached) {
  Hashes hashes;
  for (const fs::directory_entry& entry : fs::directory_iterator(tree.dir())) {
    const fs::path name = entry.path().filename();
    if (name.string().starts_with("gfx")) add_architecture(tree, name, reached, hashes);
    if (name == kTableCompiler) hashes[kTableCompiler] = content_hash(entry.path());
  }
  // If the folder is a link, the checkout is around the link or around its target.
  const fs::path parent = fs::absolute(tree.dir()) / "..";
  for (const fs::path& checkout : {parent.lexically_normal(), parent}) {
    if (!fs::is_directory(checkout / "csrc")) continue;
    add_host_code(checkout, hashes);
    break;
  }
  return hashes;
}

}  // namespace attest::aiter
