// A variation of a run that changes only what a correct kernel cannot depend on.
#pragma once

#include <cstdint>
#include <optional>

#include "attest/kernels/device.hpp"
#include "attest/kernels/executor/instruction.hpp"

namespace attest::executor {

// What registers, LDS and private memory hold at first: a NaN as fp32, fp16 and bf16.
inline constexpr uint32_t kGarbage = 0x7FDA7FDA;
// Large and finite in those formats, so that it behaves differently under a maximum or a product with zero.
inline constexpr uint32_t kOtherGarbage = 0x46254625;

struct Probe {
  // Everything that starts out undefined is numbered, so that a search can narrow down which part matters.
  static constexpr uint32_t kLdsCellBytes = 256;
  static constexpr uint32_t kFirstVector = 0;
  static constexpr uint32_t kFirstScalar = kFirstVector + kVectorRegisters;
  static constexpr uint32_t kPrivateMemory = kFirstScalar + kScalarRegisters;
  static constexpr uint32_t kFirstLds = kPrivateMemory + 1;
  static constexpr uint32_t kFirstBinding = kFirstLds + kArchitectures.back().lds_bytes / kLdsCellBytes;

  struct Byte {
    BufferId buffer;
    uint64_t offset;
  };

  uint32_t altered_cells = 0;       // so many, from the first, hold the other garbage
  bool spoils_early_reads = false;  // LDS whose load cannot have arrived reads as garbage
  bool reverses_order = false;      // of the waves and the workgroups
  std::optional<Byte> watched;      // stores to it are reported as Uninitialised

  uint32_t garbage(uint32_t cell) const { return cell < altered_cells ? kOtherGarbage : kGarbage; }
};

}  // namespace attest::executor
