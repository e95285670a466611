// One architecture's folder in AITER's hsa/ tree.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "attest/kernels/engine.hpp"
#include "attest/kernels/engines/aiter/dialect.hpp"
#include "attest/kernels/engines/aiter/table.hpp"

namespace attest::aiter {

// The files below a folder, relative to it and sorted, but for the files and folders that `skip` picks. Links are
// followed. A folder that does not exist has none.
std::vector<std::filesystem::path> files_below(const std::filesystem::path& folder,
                                               const std::function<bool(const std::filesystem::path&)>& skip);

// Where gfx942's forward launcher looks for the file that a row names.
std::filesystem::path in_chip_folder(const std::filesystem::path& file, bool mi308);

// A code object, read and hashed when first asked for. A file that is missing or is no ELF file still routes, as it
// does in AITER, and fails when it is run.
class Kernel {
 public:
  Kernel(std::filesystem::path file, std::string name, std::string symbol)
      : file_(std::move(file)), name_(std::move(name)), symbol_(std::move(symbol)) {}

  const std::string& name() const { return name_; }
  const std::string& symbol() const { return symbol_; }
  RoutedKernel routed() const { return {name_, code()->hash}; }
  bool has_literal(float value) const;
  Launch launch(const Dim3& grid, uint32_t threads) const;  // without arguments

 private:
  const std::shared_ptr<const CodeObject>& code() const;

  std::filesystem::path file_;
  std::string name_;
  std::string symbol_;
  mutable std::mutex loading_;
  mutable std::shared_ptr<const CodeObject> code_;
};

class Tree {
 public:
  Tree(std::filesystem::path dir, std::string arch);

  const std::filesystem::path& dir() const { return dir_; }
  const std::string& arch() const { return arch_; }
  const Architecture& architecture() const { return attest::architecture(dialect().arch); }
  const Dialect& dialect() const { return *find_dialect(arch_); }  // only where there is one

  // Folders are relative to the architecture's. A folder that does not exist has no rows and no code objects.
  std::vector<TableRow> table(const std::string& folder, const std::string& file) const;
  // Empty if the table is absent or lacks one of these, as in older releases, whose launchers attest has no copy of.
  std::vector<TableRow> table_with(const std::string& folder, const std::string& file,
                                   std::initializer_list<const char*> columns) const;
  std::vector<std::string> code_objects(const std::string& folder) const;
  std::string name_of(const std::string& folder, const TableRow& row) const;
  std::shared_ptr<const Kernel> kernel(const std::string& folder, const TableRow& row) const;
  std::shared_ptr<const Kernel> kernel(const std::string& name, const std::string& symbol) const;

  // The crash of a code object that no loader would take.
  std::optional<Diagnostic> load_failure(const CodeObject& code) const;

 private:
  std::filesystem::path dir_;
  std::string arch_;
};

}  // namespace attest::aiter
