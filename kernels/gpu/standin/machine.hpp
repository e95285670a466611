// What the stand-in for libamdhip64 has in place of a GPU: the executor, and memory that outlives a launch.
#pragma once

#include <map>
#include <optional>
#include <stdexcept>

#include "attest/kernels/executor/address_space.hpp"

namespace attest::standin {

struct Function {
  std::shared_ptr<const CodeObject> code;
  std::string symbol;
};

class Module {
 public:
  // `image` is an ELF file, whose size is read from its headers. Throws InputError unless it is code for `arch`.
  Module(const void* image, const std::string& arch);
  Module(std::string image, const std::string& arch);

  Function* find(const std::string& symbol);  // null if there is none

 private:
  std::map<std::string, Function> functions_;
};

struct Location {
  SparseBuffer* buffer;
  uint64_t offset;
};

class Machine {
 public:
  Machine();  // of the architecture in $ATTEST_STANDIN_ARCH, by default gfx942

  const std::string& arch() const { return arch_; }

  // Nothing if it is above 1 TiB, or if as many blocks as the executor can map are in use.
  std::optional<uint64_t> allocate(uint64_t bytes);
  bool release(uint64_t address);

  // Nothing for a host address. Throws std::out_of_range for bytes that leave their block.
  std::optional<Location> locate(uint64_t address, uint64_t bytes);

  // Prints what the executor saw, and returns the gravest of it unless that is only a hazard.
  std::optional<Diagnostic> run(const Launch& launch);

 private:
  std::string arch_;
  std::unique_ptr<Device> executor_;
  // The executor derives a buffer's address from its position and id, so a fixed list of bindings fixes the addresses.
  std::array<SparseBuffer, executor::AddressSpace::kMaxBindings> blocks_;
  std::vector<Binding> bindings_;
  std::vector<uint64_t> bases_;
};

}  // namespace attest::standin
