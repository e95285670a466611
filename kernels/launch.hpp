// What an engine asks a device to do. Nothing here depends on the device or holds an address.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "attest/reference/graph.hpp"
#include "attest/reference/sparse_buffer.hpp"

namespace attest {

using Dim3 = std::array<uint32_t, 3>;

struct CodeObject {
  std::string name;   // what reports show and --kernel matches
  std::string image;  // the ELF file
  std::string hash;   // of the image; devices cache by it
  // Where one image serves several objects: only kernels whose symbols start with this count in the coverage.
  std::string own_symbols;
};

struct BufferId {
  enum class Space { Tensor, Scratch };
  Space space = Space::Tensor;
  int64_t index = 0;  // a uid, or a position in Plan::scratch

  static BufferId tensor(Uid uid) { return {Space::Tensor, uid}; }
  static BufferId scratch(size_t position) { return {Space::Scratch, static_cast<int64_t>(position)}; }
  auto operator<=>(const BufferId&) const = default;
};

// Eight bytes of the argument block that the device fills with an address.
struct PointerArgument {
  uint32_t position = 0;
  BufferId buffer;
  int64_t byte_offset = 0;

  bool operator==(const PointerArgument&) const = default;
};

// Such as @1+10, for 0x10 bytes into the tensor with uid 1, or @s0 for the first scratch buffer.
std::string describe(const PointerArgument& pointer);

struct Launch {
  std::shared_ptr<const CodeObject> code;
  std::string symbol;
  Dim3 grid{1, 1, 1};  // in workgroups
  Dim3 block{1, 1, 1};
  uint32_t dynamic_lds_bytes = 0;
  std::vector<std::byte> arguments;
  std::vector<PointerArgument> pointers;
  // The workgroups that a sample needs; empty means all. A device may run more.
  std::vector<Dim3> workgroups;
};

// A buffer of the engine's own: a workspace, or a table that its launcher would build.
struct Scratch {
  std::string name;
  SparseBuffer bytes;
  bool writable = true;
  std::vector<PointerArgument> pointers;  // that the device stores in it, each to an earlier buffer
};

// What a library's own host code does to device memory, in words without spaces.
struct HostStep {
  size_t launches_before = 0;
  std::string text;
};

struct Plan {
  std::vector<Scratch> scratch;
  std::vector<Launch> launches;
  std::vector<HostStep> host_steps;
};

}  // namespace attest
