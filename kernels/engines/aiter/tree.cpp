#include "attest/kernels/engines/aiter/tree.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "attest/reference/support/error.hpp"
#include "attest/reference/support/files.hpp"
#include "attest/reference/support/hash.hpp"

namespace attest::aiter {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kMaxTableBytes = uint64_t{1} << 20;

bool is_folder(const fs::path& path) {
  std::error_code unreadable;
  return fs::is_directory(path, unreadable);
}

}  // namespace

const std::shared_ptr<const CodeObject>& Kernel::code() const {
  const std::lock_guard lock(loading_);
  if (!code_) {
    std::string image = read_file(file_);
    if (!image.starts_with("\177ELF")) throw InputError(fmt::format("{}: not an ELF code object", file_.string()));
    std::string hash = Hasher().add(image).hex();
    code_ = std::make_shared<const CodeObject>(CodeObject{name_, std::move(image), std::move(hash)});
  }
  return code_;
}

Launch Kernel::launch(const Dim3& grid, uint32_t threads) const {
  return {.code = code(), .symbol = symbol_, .grid = grid, .block = {threads, 1, 1}};
}

Tree::Tree(fs::path dir, std::string arch) : dir_(std::move(dir)), arch_(std::move(arch)) {
  if (!is_folder(dir_)) throw InputError(fmt::format("{}: no such folder; name AITER's hsa folder", dir_.string()));
  if (!is_folder(dir_ / "gfx942") && !is_folder(dir_ / "gfx950")) {
    throw InputError(fmt::format("{}: holds neither gfx942/ nor gfx950/; name AITER's hsa folder", dir_.string()));
  }
}

std::vector<TableRow> Tree::table(const std::string& folder, const std::string& file) const {
  if (!is_folder(dir_ / arch_ / folder)) return {};
  const fs::path path = dir_ / arch_ / folder / file;
  return parse_table(read_file(path, kMaxTableBytes), path.string());
}

std::vector<std::string> Tree::code_objects(const std::string& folder) const {
  std::vector<std::string> names;
  std::error_code missing;
  for (const auto& entry : fs::recursive_directory_iterator(dir_ / arch_ / folder, missing)) {
    if (entry.path().extension() == ".co") names.push_back(entry.path().lexically_relative(dir_).generic_string());
  }
  std::sort(names.begin(), names.end());
  return names;
}

std::string Tree::name_of(const std::string& folder, const TableRow& row) const {
  const fs::path file = fs::path(row.text("co_name")).lexically_normal();
  if (file.empty() || file.is_absolute() || *file.begin() == "..") {
    throw InputError(fmt::format("{}: co_name: '{}' is not a file below the table", row.place(), row.text("co_name")));
  }
  return (fs::path(arch_) / folder / file).generic_string();
}

std::shared_ptr<const Kernel> Tree::kernel(const std::string& folder, const TableRow& row) const {
  const std::string name = name_of(folder, row);
  std::error_code unreadable;
  if (!fs::is_regular_file(dir_ / name, unreadable)) {
    throw InputError(fmt::format("{}: co_name: {} is missing", row.place(), (dir_ / name).string()));
  }
  return std::make_shared<const Kernel>(dir_ / name, name, row.text("knl_name"));
}

}  // namespace attest::aiter
