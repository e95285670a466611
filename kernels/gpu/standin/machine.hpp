// What the stand-in for libamdhip64 has in place of a GPU: the executor, and memory that outlives a launch.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <stdexcept>

#include "attest/kernels/executor/address_space.hpp"

namespace attest::standin {

struct Function {
  std::shared_ptr<const CodeObject> code;
  std::string symbol;
};

class Module {
 public:
  // `image` is an ELF file or an offload bundle. Throws InputError unless it holds code for `arch`.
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

  // Nothing if it is above 1 TiB, or if the executor can map no more.
  std::optional<uint64_t> allocate(uint64_t bytes);
  bool release(uint64_t address);

  // Nothing for a host address. Throws std::out_of_range for bytes that leave their block.
  std::optional<Location> locate(uint64_t address, uint64_t bytes);

  // Prints what the executor saw, and returns the gravest of it unless that is only a hazard.
  std::optional<Diagnostic> run(const Launch& launch);

 private:
  const executor::Region* block_at(uint64_t address) const;
  std::optional<size_t> take_place(uint64_t room);
  void add_place(uint64_t alignment);

  std::string arch_;
  std::unique_ptr<Device> executor_;
  // A buffer's address follows from the bindings before it, so the list only grows: a freed block leaves an empty
  // binding in its place. A packed place has the room that its alignment asks for, whatever it holds.
  std::deque<SparseBuffer> blocks_;
  std::vector<Binding> bindings_;
  std::vector<uint64_t> bases_;
  executor::AddressSpace space_;
  std::set<size_t> free_wide_;
  std::multimap<uint64_t, size_t> free_packed_;  // by room
};

}  // namespace attest::standin
