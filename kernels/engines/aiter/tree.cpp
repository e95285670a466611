#include "attest/kernels/engines/aiter/tree.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "attest/kernels/code_image.hpp"
#include "attest/reference/support/error.hpp"
#include "attest/reference/support/files.hpp"
#include "attest/reference/support/hash.hpp"

namespace attest::aiter {
namespace {

namespace fs = std::filesystem;

bool is_folder(const fs::path& path) {
  std::error_code unreadable;
  return fs::is_directory(path, unreadable);
}

bool is_file(const fs::path& path) {
  std::error_code unreadable;
  return fs::is_regular_file(path, unreadable);
}

// `above` keeps a link to an enclosing folder from being followed for ever.
void collect(const fs::path& root, const fs::path& below, const std::function<bool(const fs::path&)>& skip,
             std::set<fs::path> above, std::vector<fs::path>& files) {
  if (!above.insert(fs::canonical(root / below)).second) return;
  for (const fs::directory_entry& entry : fs::directory_iterator(root / below)) {
    const fs::path name = below / entry.path().filename();
    if (skip(name)) continue;
    if (is_folder(entry.path())) {
      collect(root, name, skip, above, files);
    } else {
      files.push_back(name);
    }
  }
}

}  // namespace

std::vector<fs::path> files_below(const fs::path& folder, const std::function<bool(const fs::path&)>& skip) {
  std::vector<fs::path> files;
  if (is_folder(folder)) collect(folder, {}, skip, {}, files);
  std::sort(files.begin(), files.end());
  return files;
}

fs::path in_chip_folder(const fs::path& file, bool mi308) {
  return file.parent_path() / (mi308 ? "MI308" : "MI300") / file.filename();
}

const std::shared_ptr<const CodeObject>& Kernel::code() const {
  const std::lock_guard lock(loading_);
  if (!code_) {
    const bool exists = is_file(file_);
    const std::string arch = name_.substr(0, name_.find('/'));
    std::string image = exists ? image_for(read_file(file_), arch) : "";
    std::string hash = Hasher().add(exists ? std::string_view(image) : "no such file").hex();
    code_ = std::make_shared<const CodeObject>(CodeObject{name_, std::move(image), std::move(hash)});
  }
  return code_;
}

Launch Kernel::launch(const Dim3& grid, uint32_t threads) const {
  return {.code = code(), .symbol = symbol_, .grid = grid, .block = {threads, 1, 1}};
}

bool Kernel::has_literal(float value) const {
  const auto bytes = std::bit_cast<std::array<char, sizeof(float)>>(value);
  const std::string& image = code()->image;
  size_t at = image.find(bytes.data(), 0, bytes.size());
  while (at != std::string::npos && at % bytes.size() != 0) at = image.find(bytes.data(), at + 1, bytes.size());
  return at != std::string::npos;
}

Tree::Tree(fs::path dir, std::string arch) : dir_(std::move(dir)), arch_(std::move(arch)) {
  if (!is_folder(dir_)) throw InputError(fmt::format("{}: no such folder; name AITER's hsa folder", dir_.string()));
  if (std::ranges::none_of(
          kDialects, [&](const Dialect& each) { return is_folder(dir_ / attest::architecture(each.arch).name); })) {
    throw InputError(fmt::format("{}: holds neither gfx942/ nor gfx950/; name AITER's hsa folder", dir_.string()));
  }
}

std::vector<TableRow> Tree::table_with(const std::string& folder, const std::string& file,
                                       std::initializer_list<const char*> columns) const {
  const fs::path path = dir_ / arch_ / folder / file;
  if (!fs::exists(path)) return {};
  const std::vector<TableRow> rows = read_table(path);
  const auto has = [&](const char* column) { return rows.front().has(column); };
  return !rows.empty() && std::ranges::all_of(columns, has) ? table(folder, file) : std::vector<TableRow>();
}

std::vector<TableRow> Tree::table(const std::string& folder, const std::string& file) const {
  if (!is_folder(dir_ / arch_ / folder)) return {};
  // AITER's build keys the rows by symbol, so a row that repeats one is lost.
  std::vector<TableRow> rows;
  std::set<std::string> symbols;
  for (TableRow& row : read_table(dir_ / arch_ / folder / file)) {
    if (symbols.insert(row.text("knl_name")).second) rows.push_back(std::move(row));
  }
  return rows;
}

std::vector<std::string> Tree::code_objects(const std::string& folder) const {
  std::vector<std::string> names;
  for (const fs::path& file : files_below(dir_ / arch_ / folder, [](const fs::path&) { return false; })) {
    if (file.extension() == ".co") names.push_back((fs::path(arch_) / folder / file).generic_string());
  }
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
  return kernel(name_of(folder, row), row.text("knl_name"));
}

std::shared_ptr<const Kernel> Tree::kernel(const std::string& name, const std::string& symbol) const {
  return std::make_shared<const Kernel>(dir_ / name, name, symbol);
}

std::optional<Diagnostic> Tree::load_failure(const CodeObject& code) const {
  if (code.image.starts_with(kElfMagic) || is_offload_bundle(code.image)) return std::nullopt;
  const char* state = "is not an ELF file";
  if (code.image.empty()) state = is_file(dir_ / code.name) ? "is empty" : "is missing";
  return Diagnostic{.kind = FaultKind::Crash,
                    .message = fmt::format("cannot load the code object: a table names {}, which {}", code.name, state),
                    .kernel = code.name};
}

}  // namespace attest::aiter
