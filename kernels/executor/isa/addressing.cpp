#include "attest/kernels/executor/isa/addressing.hpp"

namespace attest::executor {
namespace {

using Operands = std::array<Operand, 3>;

constexpr Row kZeros{};

bool present(const Operand& operand) { return operand.kind != Operand::Kind::None; }

// A raw buffer checks where each dword ends, scalar offset included: production kernels prefetch past the end and rely
// on that. A structured buffer checks the index alone.
ATTEST_INLINE void resolve_buffer(Wave& wave, const Instruction& instruction, const Operands& operands,
                                  LaneAddresses& out) {
  const BufferResource resource(wave, operands[1]);
  const uint64_t scalar_offset = wave.read32(operands[2]);
  const bool indexed = instruction.has(kIdxen);
  const Row& indices = indexed ? *wave.rows(operands[0]) : kZeros;
  const Row& offsets = instruction.has(kOffen) ? wave.rows(operands[0])[indexed ? 1 : 0] : kZeros;
  const uint32_t immediate = instruction.offset;
  const uint64_t start = resource.base + scalar_offset;
  const uint32_t stride = resource.stride;
  ATTEST_EACH_LANE(lane) out.address[lane] = start + uint64_t{indices[lane]} * stride + (offsets[lane] + immediate);
  if (!resource.is_bound) return;

  Row whole;
  if (indexed && stride != 0) {
    ATTEST_EACH_LANE(lane) whole[lane] = indices[lane] < resource.records ? ~0U : 0;
    out.global = pack_mask(whole) & wave.exec();
    return;
  }
  const uint32_t limit = resource.records - std::min<uint64_t>(scalar_offset, resource.records);
  const uint32_t last_byte = Width::of(instruction).bytes - 1;
  const uint32_t whole_limit = limit - std::min(last_byte, limit);
  ATTEST_EACH_LANE(lane) whole[lane] = offsets[lane] + immediate < whole_limit ? ~0U : 0;
  out.global = pack_mask(whole) & wave.exec();
  if (instruction.opcode->is(kGlobalAtomic)) return;  // all or nothing
  for_each_lane(wave.exec() & ~out.global, [&](int lane) {
    const uint32_t offset = offsets[lane] + immediate;
    if (offset >= limit || limit - offset < 4) return;
    out.partial |= lane_bit(lane);
    out.bytes_in_range[lane] = (limit - offset) / 4 * 4;
  });
}

ATTEST_INLINE void resolve_global(Wave& wave, const Instruction& instruction, const Operands& operands,
                                  LaneAddresses& out) {
  const Row* vector = wave.rows(operands[0]);
  const Row& high = present(operands[1]) ? kZeros : vector[1];
  const uint64_t start = (present(operands[1]) ? wave.read64(operands[1]) : 0) + int64_t{instruction.offset};
  ATTEST_EACH_LANE(lane) out.address[lane] = start + (vector[0][lane] | uint64_t{high[lane]} << 32);
  out.global = wave.exec();
}

ATTEST_INLINE void resolve_flat(Wave& wave, const Instruction& instruction, const Operands& operands,
                                LaneAddresses& out) {
  resolve_global(wave, instruction, operands, out);
  for_each_lane(wave.exec(), [&](int lane) {
    if (out.address[lane] >> 32 == kSharedAperture >> 32) out.shared |= lane_bit(lane);
    if (out.address[lane] >> 32 == kPrivateAperture >> 32) out.stack |= lane_bit(lane);
  });
  out.global &= ~(out.shared | out.stack);
}

ATTEST_INLINE void resolve_scratch(Wave& wave, const Instruction& instruction, const Operands& operands,
                                   LaneAddresses& out) {
  const Row& offsets = present(operands[0]) ? *wave.rows(operands[0]) : kZeros;
  const uint32_t start = (present(operands[1]) ? wave.read32(operands[1]) : 0) + instruction.offset;
  ATTEST_EACH_LANE(lane) out.address[lane] = start + offsets[lane];
  out.stack = wave.exec();
}

}  // namespace

BufferResource::BufferResource(const Wave& wave, const Operand& operand) {
  constexpr uint32_t kSwizzleEnable = 1U << 31;
  constexpr uint32_t kAddThreadId = 1U << 23;
  const uint32_t* words = wave.words(operand);
  if ((words[1] & kSwizzleEnable) != 0 || (words[3] & kAddThreadId) != 0) stop_unmodelled("a swizzled buffer");
  base = words[0] | uint64_t{words[1] & 0xFFFF} << 32;
  stride = words[1] >> 16 & 0x3FFF;
  records = words[2];
  is_bound = (words[3] >> 15 & 0xF) != 0;
}

constinit const Addressing kBufferAddressing{"buffer_", 3, 0, kOffen | kIdxen,
                                             Addressing::Resolver::compiled<resolve_buffer>()};
constinit const Addressing kGlobalAddressing{"global_", 2, 1, 0, Addressing::Resolver::compiled<resolve_global>()};
constinit const Addressing kFlatAddressing{"flat_", 1, 1, 0, Addressing::Resolver::compiled<resolve_flat>()};
constinit const Addressing kScratchAddressing{"scratch_", 2, 1, 0, Addressing::Resolver::compiled<resolve_scratch>()};

}  // namespace attest::executor
