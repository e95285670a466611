// What one workgroup did to writable device memory, in order, for the race check to go through later.
#pragma once

#include <array>
#include <cstdint>
#include <variant>
#include <vector>

#include "attest/kernels/executor/instruction.hpp"
#include "attest/kernels/launch.hpp"

namespace attest::executor {

// Loads and stores with sc1 are what compilers make of atomic ones.
enum class AccessKind : uint8_t { Load, Store, AtomicLoad, AtomicStore, AtomicUpdate };

// A wave's vector memory operations so far.
struct Tickets {
  uint32_t issued = 0;
  uint32_t finished = 0;
};

struct AccessLog {
  struct Lane {
    uint64_t address = 0;
    std::array<uint32_t, 4> data{};  // of a store
    uint32_t bytes = 0;
  };

  struct Access {
    uint32_t instruction = 0;  // its address
    AccessKind kind = AccessKind::Load;
    uint8_t wave = 0;
    bool acquires = false;  // it learns what other waves have done before they wrote here
    bool releases = false;
    Tickets tickets;
    size_t end = 0;  // of its lanes, which follow those of the access before it
  };

  struct Barrier {
    std::array<Tickets, kMaxWaves> waves;
  };

  uint64_t order = 0;
  Dim3 workgroup{};
  std::vector<std::variant<Access, Barrier>> events;
  std::vector<Lane> lanes;
};

}  // namespace attest::executor
