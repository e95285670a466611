// Where each lane of a buffer, global, flat or scratch instruction goes.
#pragma once

#include "attest/kernels/executor/isa/transfer.hpp"

namespace attest::executor {

struct LaneAddresses {
  std::array<uint64_t, kLanes> address;
  LaneMask global = 0;   // lanes that go to device memory with all their bytes
  LaneMask shared = 0;   // to LDS
  LaneMask stack = 0;    // to private memory
  LaneMask partial = 0;  // to device memory with only `bytes_in_range` bytes
  std::array<uint8_t, kLanes> bytes_in_range;
};

// The order of the printed operands differs from family to family.
struct Addressing {
  const char* prefix;
  int address_operands;
  int data_position;  // among the sources of a store or an atomic
  uint32_t modifiers;
  // `operands` leaves the data out. Active lanes in no mask are out of range: they load 0 and store nothing.
  using Resolver = PerLevel<Wave&, const Instruction&, const std::array<Operand, 3>& /*operands*/, LaneAddresses&>;
  Resolver resolve;
};

extern const Addressing kBufferAddressing;
extern const Addressing kGlobalAddressing;
extern const Addressing kFlatAddressing;
extern const Addressing kScratchAddressing;

// The 128 bits that describe a buffer.
struct BufferResource {
  BufferResource(const Wave& wave, const Operand& operand);

  uint64_t base;
  uint32_t stride;
  uint32_t records;
  bool is_bound;  // its DATA_FORMAT is not 0. Scalar loads do not look
};

}  // namespace attest::executor
