// One architecture's folder in AITER's hsa/ tree.
#pragma once

#include <filesystem>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "attest/kernels/engine.hpp"
#include "attest/kernels/engines/aiter/table.hpp"

namespace attest::aiter {

// A code object, read and hashed when first asked for.
class Kernel {
 public:
  Kernel(std::filesystem::path file, std::string name, std::string symbol)
      : file_(std::move(file)), name_(std::move(name)), symbol_(std::move(symbol)) {}

  const std::string& name() const { return name_; }
  const std::string& symbol() const { return symbol_; }
  RoutedKernel routed() const { return {name_, code()->hash}; }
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

  const std::string& arch() const { return arch_; }
  bool is_gfx942() const { return arch_ == "gfx942"; }

  // Folders are relative to the architecture's. A folder that does not exist has no rows and no code objects.
  std::vector<TableRow> table(const std::string& folder, const std::string& file) const;
  std::vector<std::string> code_objects(const std::string& folder) const;
  std::string name_of(const std::string& folder, const TableRow& row) const;
  std::shared_ptr<const Kernel> kernel(const std::string& folder, const TableRow& row) const;

 private:
  std::filesystem::path dir_;
  std::string arch_;
};

}  // namespace attest::aiter
